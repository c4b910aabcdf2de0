// Every strategy sees the axes in four groups, in this order:
//
//   along    the output's innermost axes
//   across   a second direction; for tiles, the input's innermost axes
//   batch    one axis, if a piece holds several whole tiles
//   rest     the loops around them
//
// `along` and `across` are each numbered as if they were one axis, and cut into ranges, so short
// axes and high ranks need no care of their own. A piece is one range of each group, at one
// position of the rest. Pieces are numbered with `across` fastest, then `along`, then `batch`.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "core/integer.h"
#include "nibblas/permute.h"
#include "permute/axes.h"
#include "permute/shuffle_table.h"

namespace nibblas {

/// A piece that is not a whole tile, or a batch of tiles. It fits a level 1 cache.
inline constexpr int64_t kPieceBytes = 8 << 10;

/// Only rows shorter than this get a filler.
inline constexpr int kLongestFilledRow = 128;

/// Outputs from this size up would only sweep the caches, so they are written past them.
inline constexpr int64_t kStreamingBytes = int64_t{6} << 20;

struct AxisGroup {
  int rank = 0;
  int64_t extent = 1;
  int64_t step = 1;
  int64_t pieces = 1;
  /// Whether the first axis is a short odd row of nibbles that counts its padding as one more, so
  /// that the next axis continues it.
  bool has_filler = false;

  /// The last range takes a short remainder in, so it has from 1/4 to 5/4 of a step.
  void cut(int64_t size) {
    step = size;
    pieces = extent <= size ? 1 : (extent + size * 3 / 4) / size;
  }

  Range range(int64_t index) const {
    return {index * step, index + 1 < pieces ? step : extent - index * step};
  }

  int64_t longest() const { return std::max(range(0).size, range(pieces - 1).size); }
};

struct MovePlan : StridedCopy {
  /// `shape` and both strides are in the output's order of axes.
  MovePlan(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
           int64_t streaming_bytes = kStreamingBytes);

  PermuteStrategy strategy = PermuteStrategy::elements;
  /// For `copy` and `rows`, `along` has no axes and counts the element's bytes.
  AxisGroup along;
  AxisGroup across;
  AxisGroup batch;
  int64_t pieces = 1;
  /// How many columns of a tile are staged at once.
  int64_t strip = 0;
  /// input_end(), before any filler was added.
  int64_t input_bytes = 0;
  /// Whether tiles pass through a buffer (exchange.cpp), or are read where they lie.
  bool is_buffered = false;
  bool streams = false;
  /// False where two pieces may write nibbles of one byte.
  bool is_parallel = true;
  ShuffleTable shuffle;

  std::span<const Axis> along_axes() const { return {axes, axes + along.rank}; }
  std::span<const Axis> across_axes() const {
    return {axes + along.rank, axes + along.rank + across.rank};
  }
  int grouped_rank() const { return along.rank + across.rank + batch.rank; }
  std::span<const Axis> rest_axes() const { return {axes + grouped_rank(), axes + rank}; }
  const Axis& first_along() const { return along.rank > 0 ? axes[0] : kUnitAxis; }
  const Axis& first_across() const { return across.rank > 0 ? axes[along.rank] : kUnitAxis; }
  const Axis& batch_axis() const { return batch.rank > 0 ? axes[grouped_rank() - 1] : kUnitAxis; }

  /// The bytes in each padded row, if a transposed column holds several, and otherwise 0.
  int64_t joined_row_bytes() const {
    if (along.has_filler) return axes[0].extent / 2;
    return padded && !in_nibbles && strategy == PermuteStrategy::transpose ? element : 0;
  }
  /// Whether a tile's columns would crowd into a few cache sets.
  bool columns_collide() const { return in_bytes(first_across().to) % 512 == 0; }
  /// Whether a tile's columns lie end to end in the output, for as long as the first axis lasts.
  bool columns_touch() const {
    return along.pieces == 1 && first_across().to == in_units(bytes_of(along.extent));
  }
  /// Whether the same goes for the tiles of a batch.
  bool tiles_touch() const {
    return columns_touch() && across.rank == 1 &&
           batch_axis().to == across.extent * first_across().to;
  }
};

std::string to_string(const MovePlan& plan);

struct MovePiece {
  /// Offsets of the position among the rest and in the batch, origins included.
  int64_t from;
  int64_t to;
  Range along;
  Range across;
  int64_t batch;
};

/// Goes through a plan's pieces in order.
class PieceCursor {
 public:
  PieceCursor(const MovePlan& plan, int64_t first)
      : plan_(plan),
        across_(take_digit(first, plan.across.pieces)),
        along_(take_digit(first, plan.along.pieces)),
        batch_(take_digit(first, plan.batch.pieces)),
        rest_(plan.rest_axes(), first) {}

  MovePiece next() {
    const Range batch = plan_.batch.range(batch_);
    const MovePiece piece{plan_.from_origin + rest_.from() + batch.begin * plan_.batch_axis().from,
                          plan_.to_origin + rest_.to() + batch.begin * plan_.batch_axis().to,
                          plan_.along.range(along_), plan_.across.range(across_), batch.size};
    if (wraps(across_, plan_.across) && wraps(along_, plan_.along) && wraps(batch_, plan_.batch)) {
      rest_.advance();
    }
    return piece;
  }

 private:
  static int64_t take_digit(int64_t& number, int64_t base) {
    return number == 0 ? 0 : std::exchange(number, number / base) % base;
  }

  static bool wraps(int64_t& index, const AxisGroup& group) {
    if (++index == group.pieces) index = 0;
    return index == 0;
  }

  const MovePlan& plan_;
  int64_t across_;
  int64_t along_;
  int64_t batch_;
  Odometer rest_;
};

}  // namespace nibblas
