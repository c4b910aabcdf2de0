// Copies of a run of bytes at any alignment, which touch nothing outside it.

#if defined(NIBBLAS_SIMD_COPY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_SIMD_COPY_INL_H
#undef NIBBLAS_SIMD_COPY_INL_H
#else
#define NIBBLAS_SIMD_COPY_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/memory.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <int kBytes>
HWY_INLINE void copy_exactly(const uint8_t* from, uint8_t* to) {
  if constexpr (kBytes <= 16) {
    std::memcpy(to, from, kBytes);
  } else {
    const hn::CappedTag<uint8_t, kBytes> d;
    NIBBLAS_UNROLL
    for (size_t i = 0; i < kBytes; i += hn::MaxLanes(d))
      hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  }
}

/// Copies kBytes to twice as many, in two moves that may overlap.
template <int kBytes>
HWY_INLINE void copy_ends(const uint8_t* from, uint8_t* to, int64_t bytes) {
  copy_exactly<kBytes>(from, to);
  copy_exactly<kBytes>(from + bytes - kBytes, to + bytes - kBytes);
}

/// Whether a vector holds a line, and a mask keeps a load or store from the bytes that it leaves
/// out.
inline constexpr bool kMasksBytes = HWY_TARGET == HWY_AVX3 && HWY_MEM_OPS_MIGHT_FAULT == 0;

/// Copies fewer than 2 * kBytes.
template <int kBytes = kCacheLine / 2>
HWY_INLINE void copy_short(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if constexpr (kMasksBytes) {
    const hn::CappedTag<uint8_t, 2 * kBytes> d;
    const auto first = hn::FirstN(d, bytes);
    hn::BlendedStore(hn::MaskedLoad(first, d, from), first, d, to);
  } else if (bytes >= kBytes) {
    copy_ends<kBytes>(from, to, bytes);
  } else if constexpr (kBytes > 1) {
    copy_short<kBytes / 2>(from, to, bytes);
  }
}

/// Writes kBytes, which are 8 to 64: fewer than that from `from`, and then zeros.
template <int kBytes>
HWY_INLINE void copy_padded(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if constexpr (kMasksBytes) {
    const hn::CappedTag<uint8_t, kBytes> d;
    hn::StoreU(hn::MaskedLoad(hn::FirstN(d, bytes), d, from), d, to);
  } else {
    static constexpr uint8_t kZeros[kBytes] = {};
    copy_exactly<kBytes>(kZeros, to);
    if (bytes > 0) copy_short<kBytes / 2>(from, to, bytes);
  }
}

HWY_INLINE void copy_bytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if (bytes < kCacheLine) return copy_short(from, to, bytes);
  const int64_t last = bytes - kCacheLine;
  for (int64_t i = 0; i < last; i += kCacheLine) copy_exactly<kCacheLine>(from + i, to + i);
  copy_exactly<kCacheLine>(from + last, to + last);
}

/// The distance from `address` up to a multiple of `alignment`, a power of two.
HWY_INLINE int64_t gap_to(int64_t alignment, const uint8_t* address) {
  return -reinterpret_cast<intptr_t>(address) & (alignment - 1);
}

/// Fetches the lines that stream_bytes would write only part of. A store that misses the cache
/// holds up all those after it.
HWY_INLINE void prefetch_partial_lines(const uint8_t* to, int64_t bytes) {
  if (gap_to(kCacheLine, to) != 0) __builtin_prefetch(to, 1);
  if (gap_to(kCacheLine, to + bytes) != 0) __builtin_prefetch(to + bytes - 1, 1);
}

/// Writes one whole cache line past the cache. Call hwy::FlushStream before another thread may
/// read it.
HWY_INLINE void stream_line(const uint8_t* from, uint8_t* to) {
  const hn::ScalableTag<uint8_t> d;
  NIBBLAS_UNROLL
  for (size_t i = 0; i < kCacheLine; i += hn::MaxLanes(d))
    hn::Stream(hn::LoadU(d, from + i), d, to + i);
}

HWY_INLINE Range whole_lines(const uint8_t* to, int64_t bytes) {
  const int64_t head = std::min(gap_to(kCacheLine, to), bytes);
  return {head, (bytes - head) & -kCacheLine};
}

/// Copies what lies before the first whole line of `to` and after the last, and returns the rest.
HWY_INLINE Range copy_partial_lines(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const Range lines = whole_lines(to, bytes);
  if (lines.begin > 0) copy_short(from, to, lines.begin);
  if (lines.end() < bytes) copy_short(from + lines.end(), to + lines.end(), bytes - lines.end());
  return lines;
}

/// Streams the whole lines of a run, and copies its ends.
HWY_INLINE void stream_bytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const Range lines = copy_partial_lines(from, to, bytes);
  for (int64_t done = lines.begin; done < lines.end(); done += kCacheLine)
    stream_line(from + done, to + done);
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
