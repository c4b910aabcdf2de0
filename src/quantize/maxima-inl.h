// The largest magnitudes in a tile, as float32. They are compared as
// integers, so NaN is the largest and infinity the next. Buffers have room past their ends for
// whole vectors.

#if defined(NIBBLAS_QUANTIZE_MAXIMA_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_MAXIMA_INL_H
#undef NIBBLAS_QUANTIZE_MAXIMA_INL_H
#else
#define NIBBLAS_QUANTIZE_MAXIMA_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "quantize/transfer.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"
#include "simd/transpose-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

inline constexpr int kFloatLanes = hn::MaxLanes(Floats());

template <DType kDType>
using FloatBits = hwy::SignedFromSize<kFloatBytes<kDType>>;

template <class D>
HWY_INLINE hn::Vec<D> load_magnitudes(D d, const void* from) {
  const auto bytes = hn::LoadU(hn::Repartition<uint8_t, D>(), static_cast<const uint8_t*>(from));
  return hn::And(hn::BitCast(d, bytes), hn::Set(d, std::numeric_limits<hn::TFromD<D>>::max()));
}

template <DType kDType, class V>
HWY_INLINE void store_magnitudes(V bits, float* to) {
  const hn::DFromV<V> d;
  if constexpr (kDType == DType::float32) {
    const hn::RebindToFloat<decltype(d)> floats;
    hn::StoreU(hn::BitCast(floats, bits), floats, to);
  } else {
    constexpr int kCount = hn::MaxLanes(d);
    const hn::CappedTag<float, kCount> floats;
    HWY_ALIGN int16_t halves[kCount];
    hn::Store(bits, d, halves);
    NIBBLAS_UNROLL
    for (int i = 0; i < kCount; i += hn::MaxLanes(floats)) {
      hn::StoreU(load_floats<kDType>(floats, reinterpret_cast<uint8_t*>(halves + i)), floats,
                 to + i);
    }
  }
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

/// The maximum of each kBlock neighbours.
template <DType kDType, int kBlock>
void maxima_along(const Values values, float* to) {
  using Bits = FloatBits<kDType>;
  const hn::CappedTag<Bits, kBlock> d;
  constexpr int kBlocks = 16 / sizeof(Bits);
  constexpr int kStep = kBlocks * kBlock;
  static_assert(kStep <= kLongestStep);
  const int64_t last = std::max<int64_t>(values.length - kStep, 0);
  for (int64_t run = 0; run < values.runs; ++run, to += values.length / kBlock) {
    for (int64_t next = 0; next < values.length; next += kStep) {
      const uint64_t at = std::min(next, last);
      values.fetch_early<kStep * sizeof(Bits)>(run, next);
      const uint8_t* from = values.data + run * values.run_bytes + at * sizeof(Bits);
      const auto maxima = interleaved_maxima<kBlocks>(d, [=](int block) HWY_ATTR {
        auto largest = load_magnitudes(d, from + block * kBlock * sizeof(Bits));
        NIBBLAS_UNROLL
        for (int i = hn::MaxLanes(d); i < kBlock; i += hn::MaxLanes(d))
          largest =
              hn::Max(largest, load_magnitudes(d, from + (block * kBlock + i) * sizeof(Bits)));
        return largest;
      });
      store_magnitudes<kDType>(fold_blocks(maxima), to + at / kBlock);
    }
  }
}

/// The maximum of each group of 4 in `units` runs of 64 values, as to[group * pitch + unit].
HWY_INLINE void maxima_of_fours(const float* values, int64_t units, float* to, int64_t pitch) {
  for (int64_t unit = 0; unit < units; unit += 4, values += 4 * 64) {
    NIBBLAS_UNROLL
    for (int at = 0; at < 64; at += kFloatLanes) {
      const auto vector = [=](int index) HWY_ATTR {
        return load_magnitudes(Ints(), values + index * 64 + at);
      };
      store_blocks(interleaved_maxima<4>(Ints(), vector), Ints(),
                   reinterpret_cast<uint8_t*>(to + at / 4 * pitch + unit), 4 * pitch);
    }
  }
}

/// The maximum of each column over some of the runs.
template <DType kDType>
void maxima_down(const Values values, Range runs, float* to) {
  using Bits = FloatBits<kDType>;
  const hn::ScalableTag<Bits> d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kVectors = 4;
  constexpr int kStep = kVectors * kLanes;
  static_assert(kStep <= kElementGroup);
  const int64_t last = std::max<int64_t>(values.length - kStep, 0);
  for (int64_t next = 0; next < values.length; next += kStep) {
    const int64_t at = std::min(next, last);
    hn::Vec<decltype(d)> largest[kVectors];
    for (auto& vector : largest) vector = hn::Zero(d);
    for (int64_t run = runs.begin; run < runs.end(); ++run) {
      values.fetch_early<kStep * sizeof(Bits)>(run, next);
      const uint8_t* from = values.data + run * values.run_bytes + at * sizeof(Bits);
      NIBBLAS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        largest[i] = hn::Max(largest[i], load_magnitudes(d, from + i * kLanes * sizeof(Bits)));
    }
    NIBBLAS_UNROLL
    for (int i = 0; i < kVectors; ++i) store_magnitudes<kDType>(largest[i], to + at + i * kLanes);
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
