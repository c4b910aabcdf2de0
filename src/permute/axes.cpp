#include "permute/axes.h"

#include <algorithm>

#include "core/integer.h"

namespace nibblas {
namespace {

void insert_sorted(Axis axis, StridedCopy& copy) {
  if (axis.to < 0) {
    copy.from_origin += (axis.extent - 1) * axis.from;
    copy.to_origin += (axis.extent - 1) * axis.to;
    axis = {axis.extent, -axis.from, -axis.to};
  }
  int place = copy.rank++;
  for (; place > 0 && copy.axes[place - 1].to > axis.to; --place) {
    copy.axes[place] = copy.axes[place - 1];
  }
  copy.axes[place] = axis;
}

void merge_neighbours(StridedCopy& copy) {
  int last = 0;
  for (int i = 1; i < copy.rank; ++i) {
    Axis& inner = copy.axes[last];
    const Axis outer = copy.axes[i];
    if (outer.from == inner.extent * inner.from && outer.to == inner.extent * inner.to) {
      inner.extent *= outer.extent;
    } else {
      copy.axes[++last] = outer;
    }
  }
  copy.rank = std::min(copy.rank, last + 1);
}

/// Whether the output is made of odd rows that each start on a byte. A row of one counts.
bool has_odd_rows(const Dims& shape, const Dims& strides) {
  bool has_row = shape.empty();
  int odd_strides = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    has_row |= strides[axis] == 1;
    if (shape[axis] == 1 || strides[axis] % 2 == 0) continue;
    if (strides[axis] != 1 || shape[axis] % 2 == 0) return false;
    ++odd_strides;
  }
  return has_row && odd_strides <= 1;
}

void make_rows_elements(int64_t row_size, StridedCopy& copy) {
  copy.element = row_size;
  std::copy(copy.axes + 1, copy.axes + copy.rank--, copy.axes);
}

void count_in_bytes(StridedCopy& copy) {
  make_rows_elements(ceil_div(copy.axes[0].extent, 2), copy);
  for (Axis& axis : std::span(copy.axes, copy.rank)) {
    axis = {axis.extent, axis.from / 2, axis.to / 2};
  }
  copy.from_origin /= 2;
  copy.to_origin /= 2;
  copy.in_nibbles = false;
}

}  // namespace

int64_t StridedCopy::elements() const {
  int64_t count = 1;
  for (const Axis& axis : std::span(axes, rank)) count *= axis.extent;
  return count;
}

int64_t StridedCopy::input_end() const {
  int64_t last = from_origin;
  for (const Axis& axis : std::span(axes, rank)) {
    last += (axis.extent - 1) * std::max<int64_t>(axis.from, 0);
  }
  return in_bytes(last) + bytes_of(1);
}

bool StridedCopy::pairs_along(int axis, int64_t Axis::* side) const {
  int64_t others = side == &Axis::from ? from_origin : to_origin;
  for (int i = 0; i < rank; ++i) others |= i == axis ? 0 : axes[i].*side;
  return axis < rank && axes[axis].*side == 1 && others % 2 == 0;
}

void simplify(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
              StridedCopy& copy) {
  if (std::ranges::count(shape, 0) > 0) return;
  copy.in_nibbles = bits == 4;
  copy.padded = copy.in_nibbles && has_odd_rows(shape, to_strides);
  const int64_t size = copy.element = copy.in_nibbles ? 1 : bits / 8;
  for (int i = shape.size() - 1; i >= 0; --i) {
    if (shape[i] > 1) insert_sorted({shape[i], from_strides[i] * size, to_strides[i] * size}, copy);
  }
  merge_neighbours(copy);
  // A row of one nibble is the only unit axis that matters, since padding follows it.
  if (copy.padded && (copy.rank == 0 || copy.axes[0].to != 1)) insert_sorted({1, 1, 1}, copy);
  if (copy.rank == 0) return;

  const Axis& row = copy.axes[0];
  if (!copy.in_nibbles) {
    if (row.from == size && row.to == size) make_rows_elements(row.extent * size, copy);
  } else if (copy.pairs_along(0, &Axis::from) && copy.writes_whole_bytes()) {
    count_in_bytes(copy);
  }
}

}  // namespace nibblas
