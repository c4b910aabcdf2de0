// A tile's rows are a range of `along`, and its columns a range of `across` (plan.h):
//
//   element (i, j) moves from  from + row_offsets[i] + j * across.from
//                          to  to + column_offsets[j] + (rows.begin + i) * along.to
//
// Only whole lines can be written past the cache. So a streamed tile owns the output lines that
// start in its range, and also reads the few further rows that finish them.
#pragma once

#include "core/memory.h"
#include "permute/move.h"
#include "permute/tiling.h"

namespace nibblas {

/// Offsets in bytes, on one side, of a range of positions among some axes.
class OffsetTable {
 public:
  /// Returns what is to be added to each offset. Ranges that differ only in the last axis share
  /// their table, so it is seldom rewritten.
  int64_t locate(const MovePlan& plan, std::span<const Axis> axes, int64_t Axis::* side,
                 Range range);

  /// The first offset is repeated kTallestBlock times after the last.
  const int64_t* data() const { return offsets_; }
  int64_t lowest() const { return lowest_; }
  int64_t highest() const { return highest_; }

 private:
  Range listed_;
  int64_t lowest_ = 0;
  int64_t highest_ = 0;
  int64_t offsets_[kMaxTileSide + kTallestBlock];
};

struct MoveTile {
  /// GCC would compile an implicit one for the instruction set of the first code that needs it.
  MoveTile();
  void locate(const MoveTask& task, const MovePiece& piece);

  const uint8_t* from = nullptr;
  uint8_t* to = nullptr;
  /// What it owns, give or take a line, and what it reads. An odd column of nibbles reads one row
  /// past its end, in place of the padding.
  Range along;
  Range rows;
  Range columns;
  int64_t batch = 1;
  /// Whether what it owns of each column starts on a line.
  bool is_aligned = false;
  OffsetTable row_offsets;
  OffsetTable column_offsets;
};

}  // namespace nibblas
