// The largest magnitudes in a float32 tile. They are compared as integers, so NaN is the largest
// and infinity the next. Buffers have room past their ends for whole vectors.

#if defined(NIBBLAS_QUANTIZE_MAXIMA_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_MAXIMA_INL_H
#undef NIBBLAS_QUANTIZE_MAXIMA_INL_H
#else
#define NIBBLAS_QUANTIZE_MAXIMA_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "simd/minifloat-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

inline constexpr int kFloatLanes = hn::MaxLanes(Floats());

HWY_INLINE hn::Vec<Ints> load_magnitudes(const float* values) {
  return hn::BitCast(Ints(), hn::Abs(hn::Load(Floats(), values)));
}

HWY_INLINE void store_magnitudes(hn::Vec<Ints> bits, float* to) {
  hn::Store(hn::BitCast(Floats(), bits), Floats(), to);
}

/// One vector of the maxima of consecutive runs of kRun lanes of vector(first), vector(first +
/// 1)...
template <int kRun, class Source>
HWY_INLINE hn::Vec<Ints> fold_runs(Source vector, int first = 0) {
  if constexpr (kRun == 1) {
    return vector(first);
  } else {
    const auto low = fold_runs<kRun / 2>(vector, first);
    const auto high = fold_runs<kRun / 2>(vector, first + kRun / 2);
    return hn::Max(hn::ConcatEven(Ints(), high, low), hn::ConcatOdd(Ints(), high, low));
  }
}

/// The maximum of each of `count` runs of kRun neighbours.
template <int kRun>
HWY_INLINE void maxima_along(const float* values, int64_t count, float* to) {
  constexpr int kDepth = kRun > kFloatLanes ? kRun / kFloatLanes : 1;
  for (int64_t run = 0; run < count; run += kFloatLanes, values += kRun * kFloatLanes) {
    const auto vector = [values](int index) HWY_ATTR {
      auto largest = load_magnitudes(values + index * kDepth * kFloatLanes);
      NIBBLAS_UNROLL
      for (int i = 1; i < kDepth; ++i)
        largest = hn::Max(largest, load_magnitudes(values + (index * kDepth + i) * kFloatLanes));
      return largest;
    };
    store_magnitudes(fold_runs<kRun / kDepth>(vector), to + run);
  }
}

/// The maximum of each column. `pitch` is a multiple of 16.
HWY_INLINE void maxima_down(const float* values, int64_t rows, int64_t pitch, float* to) {
  constexpr int kVectors = 16 / kFloatLanes;
  for (int64_t column = 0; column < pitch; column += 16) {
    hn::Vec<Ints> largest[kVectors];
    for (auto& vector : largest) vector = hn::Zero(Ints());
    for (int64_t row = 0; row < rows; ++row) {
      NIBBLAS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        largest[i] =
            hn::Max(largest[i], load_magnitudes(values + row * pitch + column + i * kFloatLanes));
      }
    }
    for (int i = 0; i < kVectors; ++i) store_magnitudes(largest[i], to + column + i * kFloatLanes);
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
