// A tile of float32 values, [rows][pitch], becomes one code per byte in the same shape.

#include "quantize/encode.h"

#include "formats/element_casts.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/encode.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/factors-inl.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using V = hn::Vec<Floats>;
constexpr Floats d;
constexpr int kLanes = hn::MaxLanes(d);

/// encode(value, factor) gives a vector of codes.
template <class Encode>
HWY_INLINE void encode_runs(const TileState& state, Format format, const Values values,
                            Encode encode) {
  const ByteSorter in_order = ByteSorter::four_vectors();
  const int shift = row_factors(state, format, 0).shift;
  const FactorLoader load_factors(shift);
  for (int64_t run = 0; run < values.runs; ++run) {
    const float* from = state.buffers.values + run * values.length;
    uint8_t* codes = state.buffers.codes + run * values.length;
    const float* factors = row_factors(state, format, run).values;
    for (int64_t at = 0; at < values.length; at += 4 * kLanes) {
      values.fetch_late<16 * kLanes>(run, at);
      const auto part = [&](int i) HWY_ATTR {
        const int64_t first = at + i * kLanes;
        return encode(hn::Load(d, from + first),
                      shift == 0 ? hn::Load(d, factors + first) : load_factors(factors, first));
      };
      const auto mixed =
          hn::Or(low_halves(part(0), part(1)), hn::ShiftLeft<8>(low_halves(part(2), part(3))));
      hn::StoreU(in_order(mixed), Bytes(), codes + at);
    }
  }
}

template <Scaling kScaling>
void encode_scaled(const TileState& state, Format format, const Recipe& recipe,
                   const Values& values) {
  const MinifloatEncoder encoder(recipe.format->element);
  if (!recipe.rounding) {
    return encode_runs(state, format, values, [&](V x, V factor) HWY_ATTR {
      return encoder.to_even(apply<kScaling>(x, factor));
    });
  }
  const V positive = hn::Set(d, recipe.rounding->positive);
  const V negative = hn::Set(d, recipe.rounding->negative);
  encode_runs(state, format, values, [&](V x, V factor) HWY_ATTR {
    // A negative value must not underflow to zero on its way to being rounded down.
    const auto is_negative = hn::Lt(x, hn::Zero(d));
    const V scaled = apply<kScaling>(x, factor);
    const V kept = hn::IfThenElse(is_negative, hn::Min(scaled, hn::Set(d, -0x1p-100F)), scaled);
    return encoder.by_threshold(kept, hn::IfThenElse(is_negative, negative, positive));
  });
}

void encode_tile(const TileState& state, Format format, const Recipe& recipe,
                 const Values& values) {
  switch (recipe.scaling) {
    case Scaling::multiply: encode_scaled<Scaling::multiply>(state, format, recipe, values); break;
    case Scaling::divide: encode_scaled<Scaling::divide>(state, format, recipe, values); break;
    case Scaling::multiply_in_bfloat16:
      encode_scaled<Scaling::multiply_in_bfloat16>(state, format, recipe, values);
      break;
    case Scaling::multiply_exactly:
      encode_scaled<Scaling::multiply_exactly>(state, format, recipe, values);
      break;
  }

  uint8_t* codes = state.buffers.codes;
  const int64_t count = state.tile.rows.size * state.tile.pitch;
  const auto sign = static_cast<uint8_t>(recipe.format->element.sign_bit());
  if (format == Format::mxint8) {
    for (int64_t i = 0; i < count; ++i) codes[i] = codes[i] >= sign ? sign - codes[i] : codes[i];
  } else if (recipe.unsigned_zero) {
    for (int64_t i = 0; i < count; ++i) codes[i] = codes[i] == sign ? 0 : codes[i];
  }
}

template <class Cast>
HWY_INLINE void cast_runs(const TileState& state, const Values values, Cast cast) {
  for (int64_t run = 0; run < values.runs; ++run) {
    for (int64_t at = 0; at < values.length; at += kElementGroup) {
      values.fetch_all<4 * kElementGroup>(run, at);
      const float* HWY_RESTRICT from = state.buffers.values + run * values.length + at;
      uint8_t* HWY_RESTRICT codes = state.buffers.codes + run * values.length + at;
      for (int i = 0; i < kElementGroup; ++i) codes[i] = cast(from[i]);
    }
  }
}

void cast_tile(const TileState& state, const Values& values, DType dtype, bool saturate) {
  if (dtype == DType::hif8) {
    cast_runs(state, values, [=](float x) HWY_ATTR { return hif8::encode(x, saturate); });
  } else if (dtype == DType::e8m0) {
    cast_runs(state, values, [=](float x) HWY_ATTR { return cast_to_e8m0(x, saturate); });
  } else {
    cast_runs(state, values, minifloat_cast(dtype, saturate));
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void encode_tile(Isa isa, const TileState& state, Format format, const Recipe& recipe,
                 const Values& values) {
  NIBBLAS_DISPATCH(isa, encode_tile)(state, format, recipe, values);
}

void cast_tile(Isa isa, const TileState& state, const Values& values, DType dtype, bool saturate) {
  NIBBLAS_DISPATCH(isa, cast_tile)(state, values, dtype, saturate);
}

}  // namespace nibblas
#endif
