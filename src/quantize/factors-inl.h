// What the kernels that multiply elements by their factors share.

#if defined(NIBBLAS_QUANTIZE_FACTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_FACTORS_INL_H
#undef NIBBLAS_QUANTIZE_FACTORS_INL_H
#else
#define NIBBLAS_QUANTIZE_FACTORS_INL_H
#endif

#include <hwy/highway.h>

#include "quantize/recipe.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// Loads the factors of a vector whose lanes hold every element or every second one, where a factor
/// serves at least 4 neighbours.
class FactorLoader {
 public:
  HWY_INLINE explicit FactorLoader(int shift, int step = 1)
      : shift_(shift),
        lanes_(hn::ShiftRightSame(hn::Mul(hn::Iota(Ints(), 0), hn::Set(Ints(), step)), shift)) {}

  /// `at` is the vector's first element, and a multiple of the number that it spans.
  HWY_INLINE hn::Vec<Floats> operator()(const float* factors, int64_t at) const {
    const Floats d;
    factors += at >> shift_;
    if constexpr (hn::MaxLanes(d) > 8)
      return hn::TableLookupLanes(hn::LoadU(d, factors), hn::IndicesFromVec(d, lanes_));
    // Four factors are enough, and a shuffle inside 16 bytes costs less.
    const auto bytes =
        hn::Add(hn::Mul(lanes_, hn::Set(Ints(), 0x04040404)), hn::Set(Ints(), 0x03020100));
    return hn::BitCast(
        d, hn::TableLookupBytes(hn::BitCast(Ints(), hn::LoadDup128(d, factors)), bytes));
  }

 private:
  int shift_;
  hn::Vec<Ints> lanes_;
};

HWY_INLINE hn::Vec<Floats> round_to_bfloat16(hn::Vec<Floats> x) {
  const hn::RebindToUnsigned<Floats> du;
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(shift_right_to_even<16>(hn::BitCast(du, x))));
}

/// The product rounded toward zero, which lies on the same side of every midpoint as the exact one.
HWY_INLINE hn::Vec<Floats> multiply_toward_zero(hn::Vec<Floats> x, hn::Vec<Floats> factor) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> du;
  const auto magnitude = hn::Min(hn::Abs(x), hn::Set(d, 0x1p64F));
  const auto head = hn::And(magnitude, hn::BitCast(d, hn::Set(du, ~0xFFU)));
  const auto high = hn::Mul(head, factor);
  const auto low = hn::Mul(hn::Sub(magnitude, head), factor);
  const auto product = hn::Add(high, low);
  const auto rounded_up = hn::Lt(hn::Add(hn::Sub(high, product), low), hn::Zero(d));
  const auto bits =
      hn::Add(hn::BitCast(du, product), hn::BitCast(du, hn::VecFromMask(d, rounded_up)));
  return hn::CopySignToAbs(hn::BitCast(d, bits), x);
}

template <Scaling kScaling>
HWY_INLINE hn::Vec<Floats> apply(hn::Vec<Floats> x, hn::Vec<Floats> factor) {
  if constexpr (kScaling == Scaling::multiply) {
    return hn::Mul(x, factor);
  } else if constexpr (kScaling == Scaling::divide) {
    return hn::Add(hn::Div(x, factor), hn::Zero(Floats()));
  } else if constexpr (kScaling == Scaling::multiply_in_bfloat16) {
    return round_to_bfloat16(hn::Mul(round_to_bfloat16(x), factor));
  } else {
    return multiply_toward_zero(x, factor);
  }
}

/// Those of `even` in the even lanes, and those of `odd` in the odd ones.
HWY_INLINE hn::Vec<Halves> high_halves(hn::Vec<Ints> even, hn::Vec<Ints> odd) {
  return hn::OddEven(hn::BitCast(Halves(), odd), hn::BitCast(Halves(), hn::ShiftRight<16>(even)));
}

/// The same, rounded to nearest with ties to even.
HWY_INLINE hn::Vec<Halves> rounded_high_halves(hn::Vec<Ints> even, hn::Vec<Ints> odd) {
  const auto high = high_halves(even, odd);
  const auto bias = hn::OrAnd(hn::Set(Halves(), 0x7FFE), high, hn::Set(Halves(), 1));
  return hn::Add(high, hn::ShiftRight<15>(hn::AverageRound(low_halves(even, odd), bias)));
}

/// A stream needs an aligned address.
HWY_INLINE void write_vector(hn::Vec<Bytes> bytes, uint8_t* to, bool streams) {
  streams ? hn::Stream(bytes, Bytes(), to) : hn::StoreU(bytes, Bytes(), to);
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
