// Rule 5 of docs/numerics.md for eight neighbouring sums of one row, step for step as in
// matmul/epilogue.cpp.
#pragma once

#include "cuda/kernels/dense.h"

namespace nibblas::cuda {

/// A value for each row and column. Strides count bytes, and may be 0.
struct FloatPlane {
  uint8_t* data = nullptr;
  DType dtype = DType::float32;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  NIBBLAS_DEVICE uint8_t* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }

  NIBBLAS_DEVICE bool has_vector(int64_t row, int64_t column, int count) const {
    return count == 8 && column_stride == float_bytes(dtype) && is_aligned(at(row, column), 16);
  }
};

NIBBLAS_DEVICE_RARE Eight read_singly(const FloatPlane& plane, const uint8_t* from, int count) {
  Eight values{};
  NIBBLAS_UNROLLED
  for (int i = 0; i < 8; ++i) {
    if (i < count) values[i] = read_one(plane.dtype, from + i * plane.column_stride);
  }
  return values;
}

NIBBLAS_DEVICE_RARE void write_singly(const FloatPlane& plane, uint8_t* to, int count,
                                      Eight values) {
  NIBBLAS_UNROLLED
  for (int i = 0; i < 8; ++i) {
    if (i < count) write_one(plane.dtype, to + i * plane.column_stride, values[i]);
  }
}

NIBBLAS_DEVICE float exponential(float x) {
  const float capped = x < 88.8F ? x : 88.8F;
  const float shifted = capped * 1.442695F + 0x1.8p23F;
  const float doublings = shifted - 0x1.8p23F;
  const float rest = capped - doublings * 0x1.62e4p-1F - doublings * 0x1.7f7d1cp-20F;
  constexpr float kFactorials[] = {720, 120, 24, 6, 2, 1, 1};
  float series = 1.0F / 5040;
  NIBBLAS_UNROLLED
  for (int i = 0; i < 7; ++i) series = series * rest + 1 / kFactorials[i];
  return series * float_of((bits_of(shifted) + 127) << 23);
}

NIBBLAS_DEVICE_RARE float swiglu(float even, float odd) {
  const float gate = even > 7 ? 7 : even;
  const float up = odd > 7 ? 7 : odd < -7 ? -7 : odd;
  return gate / (1 + exponential(gate * -1.702F)) * (up + 1);
}

/// For one rectangle of the sums. An absent plane has no data.
struct Ending {
  int64_t columns;
  FloatPlane row_globals;
  FloatPlane column_globals;
  FloatPlane bias;
  bool gated;
  FloatPlane residual;
  FloatPlane out;

  /// How many of the eight from `column` exist.
  NIBBLAS_DEVICE int count_from(int64_t column) const {
    return columns - column < 8 ? static_cast<int>(columns - column) : 8;
  }

  NIBBLAS_DEVICE void operator()(int64_t row, int64_t column, Eight sums) const {
    int count = count_from(column);
    if (row_globals.data != nullptr || column_globals.data != nullptr) {
      const float own = row_globals.data != nullptr ? read<float>(row_globals.at(row, 0)) : 1;
      const Eight others = column_globals.data != nullptr
                               ? read_plane(column_globals, 0, column, count)
                               : Eight{{1, 1, 1, 1, 1, 1, 1, 1}};
      NIBBLAS_UNROLLED
      for (int i = 0; i < 8; ++i) sums[i] *= own * others[i];
    }
    add(bias, row, column, count, sums);
    if (gated) {
      NIBBLAS_UNROLLED
      for (int i = 0; i < 4; ++i) sums[i] = swiglu(sums[2 * i], sums[2 * i + 1]);
      column /= 2;
      count /= 2;
    }
    add(residual, row, column, count, sums);
    out.has_vector(row, column, count) ? write_eight(out.dtype, out.at(row, column), sums)
                                       : write_singly(out, out.at(row, column), count, sums);
  }

 private:
  static NIBBLAS_DEVICE Eight read_plane(const FloatPlane& plane, int64_t row, int64_t column,
                                         int count) {
    return plane.has_vector(row, column, count) ? read_floats<8>(plane.dtype, plane.at(row, column))
                                                : read_singly(plane, plane.at(row, column), count);
  }

  static NIBBLAS_DEVICE void add(const FloatPlane& plane, int64_t row, int64_t column, int count,
                                 Eight& sums) {
    if (plane.data == nullptr) return;
    const Eight values = read_plane(plane, row, column, count);
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) sums[i] += values[i];
  }
};

}  // namespace nibblas::cuda
