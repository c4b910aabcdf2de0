#include "permute/tile.h"

#include <algorithm>

namespace nibblas {
namespace {

/// The largest power of two, up to a line, modulo which all columns of a piece start alike.
int64_t column_phase(const MovePlan& plan) {
  int64_t bits = kCacheLine | plan.in_bytes(plan.batch_axis().to);
  for (const Axis& axis : plan.across_axes()) bits |= plan.in_bytes(axis.to);
  return bits & -bits;
}

/// The rows that hold what the tile owns of any of its columns.
Range rows_to_read(const MovePlan& plan, const uint8_t* column, Range along) {
  if (!plan.streams || plan.along.pieces == 1) {
    return {along.begin, along.size + (plan.in_nibbles ? along.size & 1 : 0)};
  }
  const int64_t phase = column_phase(plan);
  const auto boundary = [&](int64_t row, int64_t extra) {
    const int64_t byte = plan.bytes_of(row);
    const int64_t gap = -reinterpret_cast<intptr_t>(column + byte) & (phase - 1);
    return plan.in_units(std::min(byte + gap + extra, plan.bytes_of(plan.along.extent)));
  };
  const int64_t end = ceil_div(boundary(along.end(), kCacheLine - phase), plan.element);
  // A last range may own nothing, but it reads a little all the same.
  const int64_t begin = along.begin == 0 ? 0 : boundary(along.begin, 0) / plan.element;
  const int64_t size = std::max(end - begin, plan.in_units(1));
  return {end - size, size};
}

}  // namespace

int64_t OffsetTable::locate(const MovePlan& plan, std::span<const Axis> axes, int64_t Axis::* side,
                            Range range) {
  if (axes.empty()) axes = {&kUnitAxis, 1};
  int64_t cell = 1;
  for (const Axis& axis : axes.first(axes.size() - 1)) cell *= axis.extent;
  const int64_t cells = range.begin > 0 ? range.begin / cell : 0;
  range.begin -= cells * cell;
  const int64_t base = plan.in_bytes(cells * (axes.back().*side));
  if (range.begin == listed_.begin && range.size == listed_.size) return base;

  listed_ = range;
  lowest_ = INT64_MAX;
  highest_ = INT64_MIN;
  const int64_t extent = axes[0].extent;
  const int64_t stride = plan.in_bytes(axes[0].*side);
  Odometer outer(axes.subspan(1), range.begin / extent);
  int64_t* next = offsets_;
  for (int64_t index = range.begin % extent, left = range.size; left > 0; index = 0) {
    const int64_t count = std::min(left, extent - index);
    int64_t offset =
        plan.in_bytes(side == &Axis::from ? outer.from() : outer.to()) + index * stride;
    const int64_t last = offset + (count - 1) * stride;
    lowest_ = std::min({lowest_, offset, last});
    highest_ = std::max({highest_, offset, last});
    for (int64_t i = 0; i < count; ++i, offset += stride) *next++ = offset;
    // A filler reads the row before it again.
    if (side == &Axis::from && plan.along.has_filler && index + count == extent) next[-1] -= stride;
    left -= count;
    outer.advance();
  }
  std::fill_n(next, kTallestBlock, offsets_[0]);
  return base;
}

MoveTile::MoveTile() = default;

void MoveTile::locate(const MoveTask& task, const MovePiece& piece) {
  const MovePlan& plan = task.plan;
  uint8_t* origin = task.to + plan.in_bytes(piece.to);
  along = piece.along;
  rows = rows_to_read(plan, origin, along);
  is_aligned = plan.streams && column_phase(plan) == kCacheLine &&
               reinterpret_cast<uintptr_t>(origin + plan.bytes_of(along.begin)) % kCacheLine == 0;
  columns = piece.across;
  batch = piece.batch;
  const Range real_rows{rows.begin, std::min(rows.size, plan.along.extent - rows.begin)};
  from = task.from + (plan.in_bytes(piece.from + columns.begin * plan.first_across().from) +
                      row_offsets.locate(plan, plan.along_axes(), &Axis::from, real_rows));
  to = origin + column_offsets.locate(plan, plan.across_axes(), &Axis::to, columns);
}

}  // namespace nibblas
