// Most steps are plain loops over a tile's blocks that call formats/scale_rules.h. This file is
// compiled for each instruction set so that the compiler vectorizes those loops with it.

#include "quantize/block_scales.h"

#include <algorithm>
#include <cmath>

#include "formats/dense.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/block_scales.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/doublings-inl.h"
#include "quantize/maxima-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

class BlockScales {
 public:
  explicit BlockScales(const TileState& state)
      : grid_(state.grid),
        tile_(state.tile),
        at_(state.buffers),
        down_(grid_.rows().blocked),
        count_(grid_.block_count(tile_)),
        group_pitch_(group_pitch(state)),
        groups_(used_groups(state)),
        hif4_(state) {}

  bool find_maxima(const Values& values, float limit) const {
    with_float_dtype(values.dtype, [&](auto dtype) HWY_ATTR { find_maxima<dtype.value>(values); });
    uint32_t lowest = kFloat32Infinity;
    uint32_t highest = 0;
    for (int64_t i = 0; i < count_; ++i) {
      lowest = std::min(lowest, bits_of(at_.largest[i]) - 1);  // zero wraps
      highest = std::max(highest, bits_of(at_.largest[i]));
    }
    return lowest >= bits_of(0x1p-90F) - 1 && highest <= bits_of(limit);
  }

  void choose(const Recipe& recipe, const MutableBlockView& out) const {
    // The usual rules get loops of their own, in which the steps that they lack fold away.
    if (out.format == Format::hif4) {
      choose_hif4(recipe.scaling == Scaling::multiply_in_bfloat16);
    } else if (out.format == Format::nvfp4) {
      load_globals(out.global_scale);
      const Nvfp4ScaleRule& rule = recipe.nvfp4;
      if (rule.multiplier != 1 || rule.divisor != 1 || rule.rounds_like_ggml) return apply(rule);
      apply(Nvfp4ScaleRule{1, 1, rule.global_multiplier, rule.lowest, rule.zero});
    } else {
      if (recipe.min_amax > 0) raise_maxima_to(recipe.min_amax);
      const MxScaleRule& rule = recipe.mx;
      if (rule.divisor != 1 || rule.zero_up_to != 0) return apply(rule);
      apply(MxScaleRule{1, rule.addend, rule.element_exponent});
    }
  }

  void choose_factors(const Recipe& recipe, Format format) const {
    const uint32_t* HWY_RESTRICT scales = at_.scales;
    const float* HWY_RESTRICT globals = at_.globals;
    float* HWY_RESTRICT factors = at_.factors;
    if (format == Format::hif4) {
      choose_doublings(recipe.hif4_limits);
    } else if (format != Format::nvfp4) {
      const MxScaleRule rule = recipe.mx;
      for (int64_t i = 0; i < count_; ++i) factors[i] = rule.factor(scales[i]);
    } else if (recipe.scaling == Scaling::divide) {
      for (int64_t i = 0; i < count_; ++i)
        factors[i] = Nvfp4ScaleRule::element_divisor(scales[i], globals[i]);
    } else {
      for (int64_t i = 0; i < count_; ++i)
        factors[i] = Nvfp4ScaleRule::element_factor(scales[i], globals[i]);
    }
  }

  void store(const MutableBlockView& out) const {
    auto* HWY_RESTRICT to = static_cast<uint8_t*>(out.scales);
    const uint32_t* HWY_RESTRICT scales = at_.scales;
    if (out.format != Format::hif4) {
      return grid_.for_each_scale(
          tile_, [=](int64_t i, int64_t offset) HWY_ATTR { to[offset] = scales[i]; });
    }
    const int64_t half = out.scale_half_stride;
    if (half == 2) {
      return grid_.for_each_scale(tile_, [=](int64_t i, int64_t offset)
                                             HWY_ATTR { nibblas::store(to + offset, scales[i]); });
    }
    grid_.for_each_scale(tile_, [=](int64_t i, int64_t offset) HWY_ATTR {
      nibblas::store<uint16_t>(to + offset, scales[i]);
      nibblas::store<uint16_t>(to + offset + half, scales[i] >> 16);
    });
  }

  Products load(const BlockView& x) const {
    read_scales(x);
    const uint32_t* HWY_RESTRICT scales = at_.scales;
    if (x.format == Format::nvfp4) return load_nvfp4(x.global_scale);
    if (x.format == Format::hif4) {
      for (int64_t i = 0; i < count_; ++i) at_.globals[i] = hif4::base_scale(scales[i]);
      if (!down_) hif4_.spread_along<1>();
    } else {
      for (int64_t i = 0; i < count_; ++i) at_.factors[i] = decode_e8m0(scales[i]);
    }
    // A NaN byte wraps to 0. Under 17, an MX element could be a subnormal that loses bits.
    uint32_t lowest = 255;
    for (int64_t i = 0; i < count_; ++i) lowest = std::min(lowest, (scales[i] + 1) & 0xFF);
    return lowest > (x.format == Format::hif4 ? 0 : 17) ? Products::bfloat16 : Products::anything;
  }

 private:
  template <DType kDType>
  void find_maxima(const Values& values) const {
    if (!down_) {
      const auto find = grid_.block() == 16   ? maxima_along<kDType, 16>
                        : grid_.block() == 32 ? maxima_along<kDType, 32>
                                              : maxima_along<kDType, 64>;
      return find(values, at_.largest);
    }
    if (grid_.block() != 64) return maxima_down<kDType>(values, {0, values.runs}, at_.largest);
    for (int group = 0; group < groups_; ++group) {
      maxima_down<kDType>(values, {4 * group, std::clamp<int64_t>(values.runs - 4 * group, 0, 4)},
                          at_.factors + group * group_pitch_);
    }
    Values groups = values;
    groups.data = reinterpret_cast<const uint8_t*>(at_.factors);
    groups.run_bytes = 4 * group_pitch_;
    maxima_down<DType::float32>(groups, {0, groups_}, at_.largest);
  }

  Products load_nvfp4(const TensorView& global) const {
    load_globals(global);
    float* HWY_RESTRICT factors = at_.factors;
    uint32_t highest = 0;
    for (int64_t i = 0; i < count_; ++i) {
      factors[i] = decode_e4m3(at_.scales[i]) * at_.globals[i];
      highest = std::max(highest, bits_of(factors[i]) & kFloat32Magnitude);
    }
    return highest < kFloat32Infinity ? Products::not_nan : Products::anything;
  }

  void load_globals(const TensorView& global) const {
    const auto* from = static_cast<const uint8_t*>(global.data);
    float* HWY_RESTRICT to = at_.globals;
    grid_.for_each_global_run(
        tile_, [=](int64_t first, int64_t count, int64_t offset, int64_t stride) HWY_ATTR {
          if (stride == 0) std::fill_n(to + first, count, nibblas::load<float>(from + 4 * offset));
          for (int64_t i = 0; stride != 0 && i < count; ++i)
            to[first + i] = nibblas::load<float>(from + 4 * (offset + i * stride));
        });
  }

  /// Zeros stay, and with them the mark of a NaN block.
  void raise_maxima_to(float least) const {
    float* HWY_RESTRICT largest = at_.largest;
    for (int64_t i = 0; i < count_; ++i)
      largest[i] = largest[i] > 0 && largest[i] < least ? least : largest[i];
  }

  HWY_INLINE void apply(const MxScaleRule rule) const {
    uint32_t* HWY_RESTRICT scales = at_.scales;
    for (int64_t i = 0; i < count_; ++i) scales[i] = rule.scale(std::abs(at_.largest[i]));
  }

  HWY_INLINE void apply(const Nvfp4ScaleRule rule) const {
    uint32_t* HWY_RESTRICT scales = at_.scales;
    for (int64_t i = 0; i < count_; ++i)
      scales[i] = rule.scale(std::abs(at_.largest[i]), at_.globals[i]);
  }

  void choose_hif4(bool in_bfloat16) const {
    uint32_t* HWY_RESTRICT words = at_.scales;
    for (int64_t i = 0; i < count_; ++i) {
      // Rounding keeps order, so this is the largest rounded value. The cap keeps it finite.
      const uint32_t largest = bits_of(std::abs(at_.largest[i]));
      const float rounded = round_mantissa(float_of(std::min(largest, bits_of(0x1p100F))), 7);
      words[i] = hif4::base_byte(float_of(select(in_bfloat16, bits_of(rounded), largest)));
    }
  }

  void choose_doublings(const Hif4Limits of_mantissa) const {
    const uint32_t* HWY_RESTRICT words = at_.scales;
    float* HWY_RESTRICT reciprocals = at_.globals;
    float* HWY_RESTRICT limits = at_.limits;
    for (int64_t i = 0; i < count_; ++i) {
      reciprocals[i] = hif4::reciprocal(words[i]);
      limits[i] = of_mantissa.under(words[i]);
    }
    if (!down_) maxima_of_fours(at_.values, count_, at_.factors, group_pitch_);
    hif4_.choose(limits, groups_);
    if (!down_) hif4_.spread_along<-1>();
  }

  void read_scales(const BlockView& x) const {
    const auto* from = static_cast<const uint8_t*>(x.scales);
    uint32_t* HWY_RESTRICT scales = at_.scales;
    if (x.format != Format::hif4) {
      return grid_.for_each_scale(
          tile_, [=](int64_t i, int64_t offset) HWY_ATTR { scales[i] = from[offset]; });
    }
    const int64_t half = x.scale_half_stride;
    grid_.for_each_scale(tile_, [=](int64_t i, int64_t offset) HWY_ATTR {
      scales[i] = nibblas::load<uint16_t>(from + offset) |
                  uint32_t{nibblas::load<uint16_t>(from + offset + half)} << 16;
    });
  }

  const TileGrid& grid_;
  const Tile tile_;
  const TileBuffers at_;
  const bool down_;  // whether blocks run down the columns
  const int64_t count_;
  const int64_t group_pitch_;
  const int groups_;
  const Hif4Blocks hif4_;
};

bool find_maxima(const TileState& state, const Values& values, float limit) {
  return BlockScales(state).find_maxima(values, limit);
}
void choose_scales(const TileState& state, const Recipe& recipe, const MutableBlockView& out) {
  BlockScales(state).choose(recipe, out);
}
void choose_factors(const TileState& state, const Recipe& recipe, Format format) {
  BlockScales(state).choose_factors(recipe, format);
}
void store_scales(const TileState& state, const MutableBlockView& out) {
  BlockScales(state).store(out);
}
Products load_scales(const TileState& state, const BlockView& x) {
  return BlockScales(state).load(x);
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

bool find_maxima(Isa isa, const TileState& state, const Values& values, float limit) {
  return NIBBLAS_DISPATCH(isa, find_maxima)(state, values, limit);
}

void choose_scales(Isa isa, const TileState& state, const Recipe& recipe,
                   const MutableBlockView& out) {
  NIBBLAS_DISPATCH(isa, choose_scales)(state, recipe, out);
}

void choose_factors(Isa isa, const TileState& state, const Recipe& recipe, Format format) {
  NIBBLAS_DISPATCH(isa, choose_factors)(state, recipe, format);
}

void store_scales(Isa isa, const TileState& state, const MutableBlockView& out) {
  NIBBLAS_DISPATCH(isa, store_scales)(state, out);
}

Products load_scales(Isa isa, const TileState& state, const BlockView& x) {
  return NIBBLAS_DISPATCH(isa, load_scales)(state, x);
}

}  // namespace nibblas
#endif
