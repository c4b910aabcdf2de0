#pragma once

#include <algorithm>

#include "nibblas/dist/shard.h"
#include "nibblas/tensor.h"

namespace nibblas::dist {

inline Interval shifted(const Interval& shard, int64_t by) {
  return {shard.begin + by, shard.end + by};
}

inline Interval overlap(const Interval& a, const Interval& b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// A part of a matrix.
struct Rect {
  Interval rows;
  Interval columns;

  bool empty() const { return rows.size() == 0 || columns.size() == 0; }

  /// The same elements, in a matrix that starts at this one's `row` and `column`.
  Rect from(int64_t row, int64_t column) const {
    return {shifted(rows, -row), shifted(columns, -column)};
  }
};

inline Rect overlap(const Rect& a, const Rect& b) {
  return {overlap(a.rows, b.rows), overlap(a.columns, b.columns)};
}

/// Requires elements of whole bytes. An empty part may lie anywhere.
template <class Void>
BasicTensorView<Void> part_of(BasicTensorView<Void> matrix, const Rect& rect) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const uint8_t, uint8_t>;
  matrix.shape[0] = rect.rows.size();
  matrix.shape[1] = rect.columns.size();
  if (rect.empty()) return matrix;
  const int64_t offset =
      rect.rows.begin * matrix.strides[0] + rect.columns.begin * matrix.strides[1];
  matrix.data = static_cast<Byte*>(matrix.data) + offset * (storage_bits(matrix.dtype) / 8);
  return matrix;
}

}  // namespace nibblas::dist
