// An operand of matmul as the kernels read it: rows along K, each contiguous, starting on 16 bytes,
// and padded with zeros to a multiple of 32 elements. Scales stay as the caller has them.
#pragma once

#include "cuda/kernels/codec.h"
#include "formats/scale_layout.h"
#include "matmul/exact/wide_sum.h"

namespace nibblas::cuda {

inline constexpr int kDepthStep = 32;

struct Rows {
  Codec codec;
  int64_t count;
  int64_t depth;
  int64_t padded_depth;
  const uint8_t* elements;
  int64_t pitch;  ///< In bytes.
  const uint8_t* scales;
  ScaleMap scale_map;
  int64_t first_scale_row;
  int64_t scale_half_stride;

  /// `k` is a multiple of 8.
  NIBBLAS_DEVICE const uint8_t* address(int64_t row, int64_t k) const {
    return elements + row * pitch + (k >> 3) * codec.bits;
  }

  NIBBLAS_DEVICE const uint8_t* scales_of(int64_t row) const {
    return scales + scale_map.rows.offset(first_scale_row + row);
  }

  NIBBLAS_DEVICE uint32_t scale(int64_t row, int64_t block) const {
    return read_scale(codec.scale_dtype, scales_of(row) + scale_map.blocks.offset(block),
                      scale_half_stride);
  }

  NIBBLAS_DEVICE Factors factors(int64_t row, int64_t k) const {
    if (codec.block_shift == 0 || k >= depth) return {};
    return factors_of(codec.scale_dtype, scale(row, k >> codec.block_shift), k);
  }
};

/// The exact sum of one row's products with another's, rounded once. It takes one thread a long
/// time, so it is only for the few sums that the faster ways leave open.
NIBBLAS_DEVICE_RARE float exact_sum(const Rows& a, int64_t row, const Rows& b, int64_t column) {
  WideSum sum;
  double special = 0;
  for (int64_t k = 0; k < a.depth; k += 8) {
    const Eight x = a.codec.read_eight(a.address(row, k));
    const Eight y = b.codec.read_eight(b.address(column, k));
    const Factors x_factors = a.factors(row, k);
    const Factors y_factors = b.factors(column, k);
    NIBBLAS_ROLLED
    for (int i = 0; i < 8; ++i) {
      const double term = (double{x[i]} * x_factors.of(i)) * (double{y[i]} * y_factors.of(i));
      if (term - term == 0) {
        sum.add(term);
      } else {
        special += term;
      }
    }
  }
  return special == 0 ? sum.to_float(WideSum::kDoubleExponent) : static_cast<float>(special);
}

}  // namespace nibblas::cuda
