// From what cuBLASLt wrote to the output. Each thread takes eight neighbouring sums of one row, and
// rows of sums are padded so that it can always read eight.
#pragma once

#include "cuda/kernels/epilogue.h"
#include "cuda/kernels/expand.h"
#include "cuda/kernels/fold.h"

namespace nibblas::cuda {

/// The products of two panels of planes, as one int32 matrix for each part of K.
struct FoldedSums {
  const int32_t* sums;
  int64_t pitch;
  int parts;
  int64_t part_stride;
  const RowPlanes* a;
  const RowPlanes* b;  ///< Padded like the sums.
  int exponent;        ///< Of a sum's unit under two scale bytes of 0.

  NIBBLAS_DEVICE Eight operator()(int64_t row, int64_t column, int count) const {
    const auto left = read<RowPlanes>(a + row);
    const auto right = read<Vector<RowPlanes, 8>>(b + column);
    // The first read does not wait to learn whether there are more.
    Vector<int64_t, 8> totals{};
    add_line(sums + row * pitch, column, count, right, 0, totals);
    NIBBLAS_ROLLED
    for (int i = 1; i < parts * left.count; ++i) {
      const int plane = i % left.count;
      add_line(sums + i / left.count * part_stride + left.row_of(plane, row) * pitch, column, count,
               right, plane, totals);
    }
    Eight values;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      values[i] = left.count == 0 || right[i].count == 0
                      ? float_of(kFloat32NaN)
                      : rounded(totals[i], exponent + left.unit + right[i].unit);
    }
    return values;
  }

 private:
  /// Adds one plane of a row times every plane of the columns.
  static NIBBLAS_DEVICE void add_line(const int32_t* line, int64_t column, int count,
                                      const Vector<RowPlanes, 8>& right, int plane,
                                      Vector<int64_t, 8>& totals) {
    const auto lowest = read<Vector<int32_t, 8>>(line + column);
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      int64_t total = lowest[i];
      if (i < count && right[i].count > 1) total += upper_planes(line, right[i]);
      totals[i] += total * (1 << kDigitBits * plane);
    }
  }

  static NIBBLAS_DEVICE int64_t upper_planes(const int32_t* line, RowPlanes planes) {
    static_assert(kMostPlanes == 3);
    const int64_t third = planes.count > 2 ? read<int32_t>(line + planes.first + 1) : 0;
    return (third * (1 << kDigitBits) + read<int32_t>(line + planes.first)) * (1 << kDigitBits);
  }

  /// A total that is too long for float64 keeps, of its low bits, only whether any is set. Rounding
  /// that to float32 is the same as rounding the whole.
  static NIBBLAS_DEVICE float rounded(int64_t total, int exponent) {
    constexpr int64_t kLong = int64_t{1} << 53;
    if (total >= kLong || total <= -kLong) total = (total | ((total & 0x7FF) + 0x7FF)) & ~0x7FF;
    return static_cast<float>(static_cast<double>(total) * power_of_two(exponent));
  }
};

/// Replaces the sums that have a bit in `open` by exact ones.
NIBBLAS_DEVICE void redo(uint32_t open, const Rows& a, int64_t row, const Rows& b, int64_t column,
                         Eight& sums) {
  NIBBLAS_ROLLED
  for (int at = 0; open >> at != 0; ++at) {
    if ((open >> at & 1) == 0) continue;
    const float sum = exact_sum(a, row, b, column + at);
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i)
      sums[i] = i == at ? sum : sums[i];  // so that they stay in registers
  }
}

/// float32 sums, which do not hold for extreme rows and columns.
struct BoundedSums {
  const float* sums;
  int64_t pitch;
  Rows a;
  Rows b;
  const uint32_t* extreme_rows;  ///< Null for dense x dense.
  const uint32_t* extreme_columns;

  NIBBLAS_DEVICE Eight operator()(int64_t row, int64_t column, int count) const {
    auto values = read<Eight>(sums + row * pitch + column);
    if (extreme_rows == nullptr) return values;
    const auto own = read<uint32_t>(extreme_rows + row);
    const auto others = read<Words<8>>(extreme_columns + column);
    uint32_t open = 0;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) open |= (own | others[i]) << i;
    redo(open & ((1U << count) - 1), a, row, b, column, values);
    return values;
  }
};

/// float64 sums of the products, and of their magnitudes, which bound the error.
struct DoubleSums {
  const double* sums;
  const double* magnitudes;
  int64_t pitch;
  Rows a;
  Rows b;
  const uint32_t* row_fineness;
  const uint32_t* column_fineness;

  NIBBLAS_DEVICE Eight operator()(int64_t row, int64_t column, int count) const {
    const int row_unit = unit_of(row_fineness + row);
    const double relative_error = static_cast<double>(a.padded_depth) * 0x1p-51;
    Eight values;
    uint32_t open = 0;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      const double sum = read<double>(sums + row * pitch + column + i) + 0;  // never -0
      const auto size = read<double>(magnitudes + row * pitch + column + i);
      values[i] = static_cast<float>(sum);
      const bool fits = exponent_of(size) < 52 + row_unit + unit_of(column_fineness + column + i);
      if (i >= count || fits || sum - sum != 0) continue;
      const auto low = static_cast<float>(sum - size * relative_error);
      const auto high = static_cast<float>(sum + size * relative_error);
      if (bits_of(low) != bits_of(high)) open |= 1U << i;
    }
    redo(open, a, row, b, column, values);
    return values;
  }

 private:
  static NIBBLAS_DEVICE int unit_of(const uint32_t* fineness) {
    return ExpandDoubles::kNoFineness - static_cast<int>(read<uint32_t>(fineness));
  }
};

template <class Sums>
struct Finish : KernelShape {
  static constexpr int kResidentBlocks = 3;

  int64_t rows;
  Sums sums;
  Ending ending;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t row = thread.number();
    const int64_t column = take_digit(row, (ending.columns + 7) >> 3) * 8;
    if (row < rows) ending(row, column, sums(row, column, ending.count_from(column)));
  }
};

}  // namespace nibblas::cuda
