#pragma once

#include <bit>
#include <cstdint>

#include "matmul/exact/wide_sum.h"
#include "matmul/geometry.h"

namespace nibblas {

/// The sums of one panel of A and one of B whose rounding is open, each with a wide sum from zero.
class OpenCells {
 public:
  /// `open` has a bit for each column of each row, and `sums` has room for 16 x 16.
  OpenCells(const uint16_t (&open)[kPanelRows], int64_t rows, int64_t columns, WideSum* sums)
      : sums_(sums) {
    for (int row = 0; row < rows; ++row) {
      for (unsigned bits = open[row] & ((1U << columns) - 1); bits != 0; bits &= bits - 1) {
        sums_[count_] = {};
        cells_[count_++] = row * kPanelRows + std::countr_zero(bits);
      }
    }
  }

  bool empty() const { return count_ == 0; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (int i = 0; i < count_; ++i)
      visit(cells_[i] / kPanelRows, cells_[i] % kPanelRows, sums_[i]);
  }

  void store(int exponent, float* to, int64_t pitch) const {
    for_each([&](int row, int column, const WideSum& sum) {
      to[row * pitch + column] = sum.to_float(exponent);
    });
  }

 private:
  uint8_t cells_[kPanelRows * kPanelRows];
  int count_ = 0;
  WideSum* sums_;
};

}  // namespace nibblas
