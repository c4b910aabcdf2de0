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
#include "simd/transpose-inl.h"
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

/// The lanewise maximum of a vector's 16-byte blocks.
template <class V>
HWY_INLINE auto fold_blocks(V v) {
  if constexpr (sizeof(V) == 16) {
    return v;
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return fold_blocks(hn::Max(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// Lane i of each 16-byte block gets the maximum of that block of vector(first + i), where a block
/// has kCount lanes. Nothing crosses between blocks, which would be slower.
template <int kCount, class D, class Source>
HWY_INLINE hn::Vec<D> interleaved_maxima(D d, Source vector, int first = 0) {
  if constexpr (kCount == 1) {
    return vector(first);
  } else {
    const hn::Repartition<hwy::UnsignedFromSize<kCount / 2 * sizeof(hn::TFromD<D>)>, D> runs;
    const auto a = hn::BitCast(runs, interleaved_maxima<kCount / 2>(d, vector, first));
    const auto b = hn::BitCast(runs, interleaved_maxima<kCount / 2>(d, vector, first + kCount / 2));
    return hn::Max(hn::BitCast(d, hn::InterleaveLower(runs, a, b)),
                   hn::BitCast(d, hn::InterleaveUpper(runs, a, b)));
  }
}

/// The maximum of each of `count` runs of kRun neighbours.
template <int kRun>
HWY_INLINE void maxima_along(const float* values, int64_t count, float* to) {
  const hn::Full128<float> four;
  for (int64_t run = 0; run < count; run += 4, values += 4 * kRun) {
    const auto maxima = interleaved_maxima<4>(Ints(), [values](int index) HWY_ATTR {
      auto largest = load_magnitudes(values + index * kRun);
      NIBBLAS_UNROLL
      for (int i = kFloatLanes; i < kRun; i += kFloatLanes)
        largest = hn::Max(largest, load_magnitudes(values + index * kRun + i));
      return largest;
    });
    hn::Store(hn::BitCast(four, fold_blocks(maxima)), four, to + run);
  }
}

/// The maximum of each group of 4 in `units` runs of 64 values, as to[group * pitch + unit].
HWY_INLINE void maxima_of_fours(const float* values, int64_t units, float* to, int64_t pitch) {
  for (int64_t unit = 0; unit < units; unit += 4, values += 4 * 64) {
    NIBBLAS_UNROLL
    for (int at = 0; at < 64; at += kFloatLanes) {
      const auto vector = [=](int index)
                              HWY_ATTR { return load_magnitudes(values + index * 64 + at); };
      store_blocks(interleaved_maxima<4>(Ints(), vector), Ints(),
                   reinterpret_cast<uint8_t*>(to + at / 4 * pitch + unit), 4 * pitch);
    }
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
