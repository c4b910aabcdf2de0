// The buffer that large tiles pass through. It is a pool of slots, each of which holds
//
//   kSweepRows rows of one strip, slot_width() bytes each, one after the other.
//
// A tile enters it a group of rows at a time, and leaves it a strip at a time, from the last group
// up. The next tile takes each slot as it is freed, so one list gives the order of both.
#pragma once

#include "permute/tile.h"

namespace nibblas {

/// How far prefetches run ahead, in steps: of the input, and of the slots.
inline constexpr int kInputLead = 7;
inline constexpr int kSlotLead = 2;

/// How many rows one step transposes: 32 bytes of each column, and at least a slot.
constexpr int step_rows(int bits) { return std::max(256 / bits, kSweepRows); }

/// A line's width of kSweepRows rows, which are at `from + rows[i]`. It fills 1, 2 or 4 slots.
struct Read {
  const uint8_t* from;
  const int64_t* rows;
};

/// How far one tile has left the pool, and the next has entered it.
struct Progress {
  uint8_t* slots;
  /// The next slots, as offsets from `slots`.
  const uint32_t* order;
  const Read* read;
  const Read* reads_end;
};

class SlotPool {
 public:
  /// Without memory, it only measures itself.
  SlotPool(const MovePlan& plan, void* memory);

  int64_t bytes() const { return bytes_; }

  /// For when the pool is only emptied.
  Progress start() const { return {slots_, order_, reads_, reads_}; }
  /// Lists the reads of `tile`, and enough of those of `next` to prefetch. The last read of each
  /// group of rows may overlap the one before it.
  Progress start(const MoveTile& tile, const MoveTile& next);
  /// Once `tile` has entered, lists its slots strip by strip.
  void finish(const MoveTile& tile);

  int64_t padded_rows(const MoveTile& tile) const { return round_up(tile.rows.size, step_rows_); }

 private:
  Read* list_reads(const MoveTile& tile, Read* read, const Read* limit) const;

  const MovePlan& plan_;
  int64_t width_;
  int64_t step_rows_;
  int64_t count_;
  int64_t bytes_;
  uint8_t* slots_;
  Read* reads_;
  uint32_t* order_;
  uint32_t* next_order_;
};

}  // namespace nibblas
