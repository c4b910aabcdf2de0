// Every strategy sees the axes in three groups, in this order:
//
//   along    the output's innermost axes
//   across   a second direction; for tiles, the input's innermost axes
//   rest     the loops around them
//
// `along` and `across` are each numbered as if they were one axis, and cut into ranges, so short
// axes and high ranks need no care of their own. A piece is one range of each, at one position of
// the rest. Pieces are numbered with `across` fastest, then `along`.
#pragma once

#include <span>
#include <string>

#include "core/integer.h"
#include "nibblas/permute.h"
#include "permute/axes.h"
#include "permute/shuffle_table.h"

namespace nibblas {

/// Limits of a tile, which size its staging buffer.
inline constexpr int kMaxTileRows = 1024;
inline constexpr int kMaxStripColumns = 128;
inline constexpr int kStagingBytes = 48 << 10;

/// Outputs from this size up would only sweep the caches, so they are written past them.
inline constexpr int64_t kStreamingBytes = int64_t{8} << 20;

struct AxisGroup {
  int rank = 0;
  int64_t extent = 1;
  int64_t step = 1;
  int64_t pieces = 1;

  /// The last range takes a short remainder in, so it has from 1/4 to 5/4 of a step.
  void cut(int64_t size) {
    step = size;
    pieces = extent <= size ? 1 : (extent + size * 3 / 4) / size;
  }

  Range range(int64_t index) const {
    return {index * step, index + 1 < pieces ? step : extent - index * step};
  }
};

struct MovePlan : StridedCopy {
  /// `shape` and both strides are in the output's order of axes.
  MovePlan(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
           int64_t streaming_bytes = kStreamingBytes);

  PermuteStrategy strategy = PermuteStrategy::elements;
  /// For `copy` and `rows`, `along` has no axes and counts the element's bytes.
  AxisGroup along;
  AxisGroup across;
  int64_t pieces = 1;
  /// How many columns of a tile are staged at once.
  int64_t strip = 0;
  bool streams = false;
  /// False where two pieces may write nibbles of one byte.
  bool is_parallel = true;
  ShuffleTable shuffle;

  std::span<const Axis> along_axes() const { return {axes, axes + along.rank}; }
  std::span<const Axis> across_axes() const {
    return {axes + along.rank, axes + along.rank + across.rank};
  }
  std::span<const Axis> rest_axes() const { return {axes + along.rank + across.rank, axes + rank}; }
  const Axis& first_along() const { return along.rank > 0 ? axes[0] : kUnitAxis; }
  const Axis& first_across() const { return across.rank > 0 ? axes[along.rank] : kUnitAxis; }
};

std::string to_string(const MovePlan& plan);

struct MovePiece {
  /// Offsets of the position among the rest, origins included.
  int64_t from;
  int64_t to;
  Range along;
  Range across;
};

/// Goes through a plan's pieces in order.
class PieceCursor {
 public:
  PieceCursor(const MovePlan& plan, int64_t first)
      : plan_(plan),
        across_(first % plan.across.pieces),
        along_(first / plan.across.pieces % plan.along.pieces),
        rest_(plan.rest_axes(), first / plan.across.pieces / plan.along.pieces) {}

  MovePiece next() {
    const MovePiece piece{plan_.from_origin + rest_.from(), plan_.to_origin + rest_.to(),
                          plan_.along.range(along_), plan_.across.range(across_)};
    if (++across_ < plan_.across.pieces) return piece;
    across_ = 0;
    if (++along_ < plan_.along.pieces) return piece;
    along_ = 0;
    rest_.advance();
    return piece;
  }

 private:
  const MovePlan& plan_;
  int64_t across_;
  int64_t along_;
  Odometer rest_;
};

}  // namespace nibblas
