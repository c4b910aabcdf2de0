// Any rows to floating-point rows of their padded depth. Each thread takes eight neighbours.
#pragma once

#include "cuda/kernels/rows.h"

namespace nibblas::cuda {

/// Rule 2 of docs/numerics.md holds for non-zero magnitudes from the first to the second.
inline constexpr float kLeastOrdinary = 0x1p-50F;
inline constexpr float kMostOrdinary = 0x1p50F;

/// Whether element x factor is finite, not zero, and outside that range.
NIBBLAS_DEVICE bool is_extreme(float element, float factor) {
  const float magnitude = magnitude_of(element * factor);
  return (magnitude < kLeastOrdinary && element != 0 && factor != 0) ||
         (magnitude > kMostOrdinary && is_finite(element));
}

/// To bfloat16 or float32. Nothing is rounded, except in the rows that it marks as extreme.
struct Expand : KernelShape {
  Rows rows;
  DType dtype;
  /// Wider values become this many matrices of bfloat16, whose sum they are.
  int terms;
  uint8_t* to;        ///< May be null.
  uint32_t* extreme;  ///< For each row. It starts as zeros, and may be null.

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t row = thread.number();
    const int64_t k = take_digit(row, rows.padded_depth >> 3) * 8;
    if (row >= rows.count) return;
    Eight values = rows.codec.read_eight(rows.address(row, k));
    const Factors factors = rows.factors(row, k);
    bool found = false;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      found |= is_extreme(values[i], factors.of(i));
      values[i] *= factors.of(i);
    }
    if (found && extreme != nullptr) write(extreme + row, uint32_t{1});
    if (to == nullptr) return;

    const int64_t at = row * rows.padded_depth + k;
    if (dtype == DType::float32) return write(to + 4 * at, values);
    for (int term = 0; term < terms; ++term)
      write(to + 2 * (term * rows.count * rows.padded_depth + at), take_leading_bits(values));
  }

 private:
  /// Returns what bfloat16 holds of each value, and leaves the rest.
  static NIBBLAS_DEVICE Words<4> take_leading_bits(Eight& values) {
    Words<4> pairs{};
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      const uint32_t leading = narrow<DType::float32>(values[i]) & 0xFFFF0000;
      pairs[i / 2] |= i % 2 == 0 ? leading >> 16 : leading;
      values[i] = is_finite(values[i]) ? values[i] - float_of(leading) : 0;
    }
    return pairs;
  }
};

NIBBLAS_DEVICE int exponent_of(double x) {
  return static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023;
}

/// To float64, which holds every value: one matrix of the values, and one of their magnitudes.
struct ExpandDoubles : KernelShape {
  static constexpr int kNoFineness = 512;

  Rows rows;
  double* values;
  double* magnitudes;
  /// Each row's values are multiples of 2^(kNoFineness - fineness). It starts as zeros.
  uint32_t* fineness;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t row = thread.number();
    const int64_t k = take_digit(row, rows.padded_depth >> 3) * 8;
    if (row >= rows.count) return;
    const Eight codes = rows.codec.read_eight(rows.address(row, k));
    const Factors factors = rows.factors(row, k);
    Vector<double, 8> wide;
    Vector<double, 8> sizes;
    int lowest = kNoFineness;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      wide[i] = double{codes[i]} * factors.of(i);
      const uint64_t bits = std::bit_cast<uint64_t>(wide[i]) << 1 >> 1;
      sizes[i] = std::bit_cast<double>(bits);
      // This leaves the lowest set bit, or at least half of a power of two.
      const double last = sizes[i] - std::bit_cast<double>(bits & (bits - 1));
      if (bits != 0) lowest = std::min(lowest, exponent_of(last));
    }
    write(values + row * rows.padded_depth + k, wide);
    write(magnitudes + row * rows.padded_depth + k, sizes);
    atomic_max(fineness + row, kNoFineness - lowest);
  }
};

}  // namespace nibblas::cuda
