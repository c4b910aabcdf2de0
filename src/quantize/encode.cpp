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
constexpr hn::RebindToUnsigned<Floats> du;
constexpr int kLanes = hn::MaxLanes(d);

HWY_INLINE V round_to_bfloat16(V x) {
  return hn::BitCast(d, hn::ShiftLeft<16>(shift_right_to_even<16>(hn::BitCast(du, x))));
}

/// The product rounded toward zero, which lies on the same side of every midpoint as the exact one.
HWY_INLINE V multiply_toward_zero(V x, V factor) {
  const V magnitude = hn::Min(hn::Abs(x), hn::Set(d, 0x1p64F));
  const V head = hn::And(magnitude, hn::BitCast(d, hn::Set(du, ~0xFFU)));
  const V high = hn::Mul(head, factor);
  const V low = hn::Mul(hn::Sub(magnitude, head), factor);
  const V product = hn::Add(high, low);
  const auto rounded_up = hn::Lt(hn::Add(hn::Sub(high, product), low), hn::Zero(d));
  const auto bits =
      hn::Add(hn::BitCast(du, product), hn::BitCast(du, hn::VecFromMask(d, rounded_up)));
  return hn::CopySignToAbs(hn::BitCast(d, bits), x);
}

template <Scaling kScaling>
HWY_INLINE V apply(V x, V factor) {
  if constexpr (kScaling == Scaling::multiply) {
    return hn::Mul(x, factor);
  } else if constexpr (kScaling == Scaling::divide) {
    return hn::Add(hn::Div(x, factor), hn::Zero(d));
  } else if constexpr (kScaling == Scaling::multiply_in_bfloat16) {
    return round_to_bfloat16(hn::Mul(round_to_bfloat16(x), factor));
  } else {
    return multiply_toward_zero(x, factor);
  }
}

/// encode(value, factor) gives a vector of codes.
template <bool kPerLane, class Encode>
HWY_INLINE void encode_rows(const TileState& state, Format format, const Lookahead& next,
                            Encode encode) {
  const ByteSorter in_order = ByteSorter::four_vectors();
  // Where blocks run along the rows, the factors do too, so the tile is one long row.
  const bool down = state.grid.rows().blocked;
  const int64_t rows = down ? state.tile.rows.size : 1;
  const int64_t length = state.grid.pitch() * (down ? 1 : state.tile.rows.size);
  for (int64_t row = 0; row < rows; ++row) {
    const float* values = state.buffers.values + row * length;
    uint8_t* codes = state.buffers.codes + row * length;
    const Factors factors = row_factors(state, format, row);
    uintptr_t ahead = next.address + row * next.row_bytes;
    const int64_t step = int64_t{4} * kLanes * next.element_bytes;
    for (int64_t at = 0; at < length; at += 4 * kLanes, ahead += step) {
      NIBBLAS_UNROLL
      for (int line = 0; line < kLanes / 4; ++line) prefetch_address(ahead + line * kCacheLine);
      const auto part = [&](int i) HWY_ATTR {
        return encode(hn::Load(d, values + at + i * kLanes),
                      load_factors<kPerLane>(factors, at, i));
      };
      const auto mixed =
          hn::Or(low_halves(part(0), part(1)), hn::ShiftLeft<8>(low_halves(part(2), part(3))));
      hn::StoreU(in_order(mixed), Bytes(), codes + at);
    }
  }
}

template <Scaling kScaling, bool kPerLane>
void encode_scaled(const TileState& state, Format format, const Recipe& recipe,
                   const Lookahead& next) {
  const MinifloatEncoder encoder(recipe.format->element);
  if (!recipe.rounding && recipe.format->element.exponent_bits == 1) {
    return encode_rows<kPerLane>(state, format, next, [&](V x, V factor) HWY_ATTR {
      return encoder.to_even_uniform(apply<kScaling>(x, factor));
    });
  }
  if (!recipe.rounding) {
    return encode_rows<kPerLane>(state, format, next, [&](V x, V factor) HWY_ATTR {
      return encoder.to_even(apply<kScaling>(x, factor));
    });
  }
  const V positive = hn::Set(d, recipe.rounding->positive);
  const V negative = hn::Set(d, recipe.rounding->negative);
  encode_rows<kPerLane>(state, format, next, [&](V x, V factor) HWY_ATTR {
    // A negative value must not underflow to zero on its way to being rounded down.
    const auto is_negative = hn::Lt(x, hn::Zero(d));
    const V scaled = apply<kScaling>(x, factor);
    const V kept = hn::IfThenElse(is_negative, hn::Min(scaled, hn::Set(d, -0x1p-100F)), scaled);
    return encoder.by_threshold(kept, hn::IfThenElse(is_negative, negative, positive));
  });
}

template <Scaling kScaling>
void encode_scaled(const TileState& state, Format format, const Recipe& recipe,
                   const Lookahead& next) {
  const bool per_lane = row_factors(state, format, 0).shift == 0;
  (per_lane ? encode_scaled<kScaling, true> : encode_scaled<kScaling, false>)(state, format, recipe,
                                                                              next);
}

void encode_tile(const TileState& state, Format format, const Recipe& recipe,
                 const Lookahead& next) {
  switch (recipe.scaling) {
    case Scaling::multiply: encode_scaled<Scaling::multiply>(state, format, recipe, next); break;
    case Scaling::divide: encode_scaled<Scaling::divide>(state, format, recipe, next); break;
    case Scaling::multiply_in_bfloat16:
      encode_scaled<Scaling::multiply_in_bfloat16, true>(state, format, recipe, next);
      break;
    case Scaling::multiply_exactly:
      encode_scaled<Scaling::multiply_exactly, true>(state, format, recipe, next);
      break;
  }

  uint8_t* codes = state.buffers.codes;
  const int64_t count = state.tile.rows.size * state.grid.pitch();
  const auto sign = static_cast<uint8_t>(recipe.format->element.sign_bit());
  if (format == Format::mxint8) {
    for (int64_t i = 0; i < count; ++i) codes[i] = codes[i] >= sign ? sign - codes[i] : codes[i];
  } else if (recipe.unsigned_zero) {
    for (int64_t i = 0; i < count; ++i) codes[i] = codes[i] == sign ? 0 : codes[i];
  }
}

void cast_to_codes(const float* HWY_RESTRICT values, int64_t count, DType dtype, bool saturate,
                   uint8_t* HWY_RESTRICT codes) {
  if (dtype == DType::hif8) {
    for (int64_t i = 0; i < count; ++i) codes[i] = hif8::encode(values[i], saturate);
  } else if (dtype == DType::e8m0) {
    for (int64_t i = 0; i < count; ++i) codes[i] = cast_to_e8m0(values[i], saturate);
  } else {
    const MinifloatCast cast = minifloat_cast(dtype, saturate);
    for (int64_t i = 0; i < count; ++i) codes[i] = cast(values[i]);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void encode_tile(Isa isa, const TileState& state, Format format, const Recipe& recipe,
                 const Lookahead& next) {
  NIBBLAS_DISPATCH(isa, encode_tile)(state, format, recipe, next);
}

void cast_tile(Isa isa, const TileState& state, DType dtype, bool saturate) {
  const int64_t count = state.tile.rows.size * state.grid.pitch();
  NIBBLAS_DISPATCH(isa, cast_to_codes)(state.buffers.values, count, dtype, saturate,
                                       state.buffers.codes);
}

}  // namespace nibblas
#endif
