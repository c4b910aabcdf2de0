// Moves a strip (strip-inl.h) one element at a time, with a loop for each class of size.

#if defined(NIBBLAS_PERMUTE_GATHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_GATHER_INL_H
#undef NIBBLAS_PERMUTE_GATHER_INL_H
#else
#define NIBBLAS_PERMUTE_GATHER_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "permute/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// Copies an element of kBytes if kExact, or else of up to twice that. 0 stands for any size.
template <int kBytes, bool kExact>
HWY_INLINE void copy_element(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if constexpr (kExact) {
    copy_exactly<kBytes>(from, to);
  } else if constexpr (kBytes > 0) {
    copy_ends<kBytes>(from, to, bytes);
  } else {
    copy_bytes(from, to, bytes);
  }
}

/// Takes kHeight rows at a time, which the strip must have.
template <int kBytes, bool kExact, int kHeight>
void gather_strip(const Strip& arguments, const MovePlan& plan) {
  const Strip strip = arguments;  // which the stores cannot alias
  const int64_t size = plan.element;
  const bool padded = plan.padded;
  int64_t staged = 0;
  for (int64_t tile = 0; tile < strip.batch.extent; ++tile) {
    for (int64_t next_row = 0; next_row < strip.rows; next_row += kHeight) {
      const int64_t row = std::min(next_row, strip.rows - kHeight);
      int64_t rows[kHeight];
      NIBBLAS_UNROLL
      for (int i = 0; i < kHeight; ++i) rows[i] = strip.row_offsets[row + i];
      const uint8_t* from = strip.from + tile * strip.batch.from;
      uint8_t* first = strip.to + tile * strip.batch.to + row * strip.row_step;
#pragma GCC unroll 1
      for (int64_t j = 0; j < strip.columns; ++j) {
        const uint8_t* column = from + j * strip.column_step;
        uint8_t* to = first + strip.column_offsets[j];
        NIBBLAS_UNROLL
        for (int i = 0; i < kHeight; ++i) {
          copy_element<kBytes, kExact>(column + rows[i], to + i * strip.row_step, size);
        }
        for (int i = 0; padded && i < kHeight; ++i)
          to[i * strip.row_step + size - 1] = column[rows[i] + size - 1] & 0xF;
        if constexpr (kBytes == 0) keep_pace(strip.traffic, size, staged);
      }
      if constexpr (kBytes > 0) keep_pace(strip.traffic, kHeight * size * strip.columns, staged);
    }
  }
}

template <int kBytes, bool kExact>
StripKernel gatherer_of(int64_t rows) {
  constexpr int kHeight = 4;
  if constexpr (kBytes <= 32) {
    if (rows >= kHeight) return gather_strip<kBytes, kExact, kHeight>;
  }
  return gather_strip<kBytes, kExact, 1>;
}

template <int kBytes = 1>
StripKernel gatherer(const MovePlan& plan, int64_t rows) {
  if constexpr (kBytes > kCacheLine) {
    return gather_strip<0, false, 1>;
  } else {
    if (plan.element == kBytes) return gatherer_of<kBytes, true>(rows);
    if constexpr (kBytes > 1) {
      if (plan.element < 2 * kBytes) return gatherer_of<kBytes, false>(rows);
    }
    return gatherer<2 * kBytes>(plan, rows);
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
