// Each step is a plain loop over a tile's blocks that calls formats/scale_rules.h. This file is
// compiled for each instruction set so that the compiler vectorizes those loops with it.

#include "quantize/block_scales.h"

#include <algorithm>
#include <cmath>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/block_scales.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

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
        group_pitch_(down_ ? grid_.pitch() : round_up(count_, 16)) {}

  void choose(const Recipe& recipe, const MutableBlockView& out) const {
    find_maxima();
    const bool finite = all_finite();
    if (!finite) settle_special_values(recipe);
    if (out.format == Format::hif4) {
      choose_hif4(recipe);
    } else if (out.format == Format::nvfp4) {
      load_globals(out.global_scale);
      choose_nvfp4(recipe.nvfp4, recipe.scaling == Scaling::divide);
    } else {
      choose_mx(recipe.mx);
    }
    const uint32_t nan = out.format == Format::nvfp4 ? 0x7F : 0xFF;
    for (int64_t i = 0; !finite && i < count_; ++i) {
      if (std::signbit(at_.largest[i])) at_.scales[i] = nan;
    }
    store_scales(out);
  }

  bool load(const BlockView& x) const {
    read_scales(x);
    const uint32_t* HWY_RESTRICT scales = at_.scales;
    float* HWY_RESTRICT factors = at_.factors;
    if (x.format == Format::nvfp4) {
      load_globals(x.global_scale);
      for (int64_t i = 0; i < count_; ++i) factors[i] = decode_e4m3(scales[i]) * at_.globals[i];
      return false;
    }
    if (x.format == Format::hif4) {
      set_hif4_factors([=](int64_t i, int group) HWY_ATTR {
        return hif4::base_scale(scales[i]) *
               float_of(bits_of(1) + hif4::doublings(scales[i], group));
      });
    } else {
      for (int64_t i = 0; i < count_; ++i) factors[i] = decode_e8m0(scales[i]);
    }
    // A NaN byte wraps to 0. Under 17, an MX element could be a subnormal that loses bits.
    uint32_t lowest = 255;
    for (int64_t i = 0; i < count_; ++i) lowest = std::min(lowest, (scales[i] + 1) & 0xFF);
    return lowest > 17;
  }

 private:
  bool all_finite() const {
    uint32_t bits = 0;
    for (int64_t i = 0; i < count_; ++i) bits = std::max(bits, bits_of(at_.largest[i]));
    return bits < kFloat32Infinity;
  }

  void find_maxima() const {
    if (grid_.block() == 64) return find_hif4_maxima();
    if (down_) return maxima_down(at_.values, tile_.rows.size, grid_.pitch(), at_.largest);
    if (grid_.block() == 32) return maxima_along<32>(at_.values, count_, at_.largest);
    maxima_along<16>(at_.values, count_, at_.largest);
  }

  void find_hif4_maxima() const {
    for (int group = 0; down_ && group < hif4::kGroups; ++group) {
      const int64_t rows = std::clamp<int64_t>(tile_.rows.size - 4 * group, 0, 4);
      maxima_down(at_.values + 4 * group * group_pitch_, rows, group_pitch_,
                  at_.groups + group * group_pitch_);
    }
    if (!down_) maxima_of_fours(at_.values, count_, at_.groups, group_pitch_);
    maxima_down(at_.groups, hif4::kGroups, group_pitch_, at_.largest);
  }

  /// Leaves no NaN among the values. A block that must become NaN is cleared, and its largest
  /// magnitude is set to -0 as a mark.
  void settle_special_values(const Recipe& recipe) const {
    const int64_t length = down_ ? tile_.rows.size : grid_.block();
    const int64_t step = down_ ? grid_.pitch() : 1;
    const float replacement =
        recipe.nan == NaNRule::becomes_zero ? 0 : std::numeric_limits<float>::infinity();
    for (int64_t block = 0; block < count_; ++block) {
      if (std::isfinite(at_.largest[block])) continue;
      float* values = at_.values + (down_ ? block : block * length);
      float largest = 0;
      bool poisoned = false;
      for (int64_t i = 0; i < length; ++i) {
        float& value = values[i * step];
        poisoned |= std::isnan(value) ? recipe.nan == NaNRule::poisons_block
                                      : std::isinf(value) && !recipe.infinity_saturates;
        largest = std::fmax(largest, std::abs(value));
        if (std::isnan(value)) value = replacement;
      }
      for (int64_t i = 0; poisoned && i < length; ++i) values[i * step] = 0;
      at_.largest[block] = poisoned ? -0.0F : largest;
    }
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

  void choose_mx(const MxScaleRule rule) const {
    uint32_t* HWY_RESTRICT scales = at_.scales;
    float* HWY_RESTRICT factors = at_.factors;
    for (int64_t i = 0; i < count_; ++i) {
      scales[i] = rule.scale(std::abs(at_.largest[i]));
      factors[i] = rule.factor(scales[i]);
    }
  }

  void choose_nvfp4(const Nvfp4ScaleRule rule, bool divides) const {
    uint32_t* HWY_RESTRICT scales = at_.scales;
    float* HWY_RESTRICT factors = at_.factors;
    const float* globals = at_.globals;
    for (int64_t i = 0; i < count_; ++i)
      scales[i] = rule.scale(std::abs(at_.largest[i]), globals[i]);
    for (int64_t i = 0; divides && i < count_; ++i)
      factors[i] = Nvfp4ScaleRule::element_divisor(scales[i], globals[i]);
    for (int64_t i = 0; !divides && i < count_; ++i)
      factors[i] = Nvfp4ScaleRule::element_factor(scales[i], globals[i]);
  }

  void choose_hif4(const Recipe& recipe) const {
    if (recipe.scaling == Scaling::multiply_in_bfloat16) {
      // Rounding keeps order, so rounding the maxima is rounding the values. The cap keeps them
      // finite.
      const auto round = [](float x) HWY_ATTR {
        return round_mantissa(float_of(std::min(bits_of(x), bits_of(0x1p100F))), 7);
      };
      choose_hif4(recipe.hif4_threshold, round,
                  [=](float x, float r) HWY_ATTR { return round(x) * r; });
    } else {
      choose_hif4(
          recipe.hif4_threshold, [](float x) HWY_ATTR { return x; },
          [](float x, float r) HWY_ATTR { return multiply_to_odd(x, r); });
    }
  }

  template <class Prepare, class Multiply>
  void choose_hif4(float threshold, Prepare prepare, Multiply multiply) const {
    uint32_t* HWY_RESTRICT words = at_.scales;
    float* HWY_RESTRICT reciprocals = at_.globals;
    for (int64_t i = 0; i < count_; ++i) {
      words[i] = hif4::base_byte(prepare(std::abs(at_.largest[i])));
      reciprocals[i] = hif4::reciprocal(words[i]);
    }
    for (int pair = 0; pair < hif4::kGroups / 2; ++pair) {
      const float* first = at_.groups + 2 * pair * group_pitch_;
      const float* second = first + group_pitch_;
      for (int64_t i = 0; i < count_; ++i) {
        words[i] |= hif4::doubling_bits(pair, multiply(first[i], reciprocals[i]),
                                        multiply(second[i], reciprocals[i]), threshold);
      }
    }
    set_hif4_factors([=](int64_t i, int group) HWY_ATTR {
      return float_of(bits_of(reciprocals[i]) - hif4::doublings(words[i], group));
    });
  }

  /// Going down, a factor serves 4 rows. Going along, it is repeated for its 4 elements.
  template <class Factor>
  void set_hif4_factors(Factor factor) const {
    for (int group = 0; group < hif4::kGroups; ++group) {
      float* HWY_RESTRICT to = (down_ ? at_.factors : at_.groups) + group * group_pitch_;
      for (int64_t i = 0; i < count_; ++i) to[i] = factor(i, group);
    }
    const hn::Full128<float> four;
    for (int64_t i = 0; !down_ && i < count_; ++i) {
      NIBBLAS_UNROLL
      for (int group = 0; group < hif4::kGroups; ++group) {
        hn::Store(hn::Set(four, at_.groups[group * group_pitch_ + i]), four,
                  at_.factors + 4 * (i * hif4::kGroups + group));
      }
    }
  }

  void read_scales(const BlockView& x) const {
    const auto* from = static_cast<const uint8_t*>(x.scales);
    uint32_t* HWY_RESTRICT scales = at_.scales;
    if (!down_ && tile_.columns.size != grid_.pitch()) std::fill_n(scales, count_, kE8M0Bias);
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

  void store_scales(const MutableBlockView& out) const {
    auto* HWY_RESTRICT to = static_cast<uint8_t*>(out.scales);
    const uint32_t* HWY_RESTRICT scales = at_.scales;
    if (out.format != Format::hif4) {
      return grid_.for_each_scale(
          tile_, [=](int64_t i, int64_t offset) HWY_ATTR { to[offset] = scales[i]; });
    }
    const int64_t half = out.scale_half_stride;
    grid_.for_each_scale(tile_, [=](int64_t i, int64_t offset) HWY_ATTR {
      store<uint16_t>(to + offset, scales[i]);
      store<uint16_t>(to + offset + half, scales[i] >> 16);
    });
  }

  const TileGrid& grid_;
  const Tile tile_;
  const TileBuffers at_;
  const bool down_;  // whether blocks run down the columns
  const int64_t count_;
  const int64_t group_pitch_;
};

void choose_scales(const TileState& state, const Recipe& recipe, const MutableBlockView& out) {
  BlockScales(state).choose(recipe, out);
}
bool load_scales(const TileState& state, const BlockView& x) { return BlockScales(state).load(x); }

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void choose_scales(Isa isa, const TileState& state, const Recipe& recipe,
                   const MutableBlockView& out) {
  NIBBLAS_DISPATCH(isa, choose_scales)(state, recipe, out);
}

bool load_scales(Isa isa, const TileState& state, const BlockView& x) {
  return NIBBLAS_DISPATCH(isa, load_scales)(state, x);
}

}  // namespace nibblas
#endif
