#pragma once

#include <bit>
#include <cstdint>

#include "matmul/exact/accumulate.h"
#include "matmul/exact/wide_sum.h"
#include "matmul/method.h"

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

/// Has sum_again(cells, columns) sum each panel's open cells, in units of 2^exponent, and puts them
/// in the task's output.
void redo_open_sums(Isa isa, const MicroSums& sums, double additions, const MicroTask& task,
                    WideSum* room, int exponent, auto sum_again) {
  uint16_t open[kMicroPanels][kPanelRows] = {};
  find_open_sums(isa, sums, additions, open);
  for (int64_t panel = 0; panel < sums.panels; ++panel) {
    const Range columns = task.columns.piece(panel, kPanelRows);
    const OpenCells cells(open[panel], task.rows.size, columns.size, room);
    if (cells.empty()) continue;
    sum_again(cells, columns);
    cells.store(exponent, task.out + panel * kPanelRows, task.pitch);
  }
}

}  // namespace nibblas
