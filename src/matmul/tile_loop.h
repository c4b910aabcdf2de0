// The order in which a tile's panels are packed, expanded and multiplied, for every compute type.
//
// Wide: for each K panel, B's part is expanded and stays in level 2, while A's part goes by in
// strips of 16 rows, each expanded just before use.
//
// Thin, for at most kThinRows rows: A is expanded once and kept from tile to tile. B is read in
// slabs that follow its order in memory, and expanded into level 1, three panels at a time.
#pragma once

#include <functional>
#include <memory>

#include "core/span_timer.h"
#include "matmul/method.h"
#include "nibblas/tiling.h"

namespace nibblas {

class TileLoop {
 public:
  /// Takes finished sums, the flags of their panels of rows, and those of their panels of columns.
  using Sink = std::function<void(const Sums&, const RowFlags*, const RowFlags*)>;

  /// Takes its memory from the arena, and with an empty arena only measures it.
  TileLoop(const Problem& problem, const Tiling& tiling, Isa isa, Arena& arena);

  /// The rectangle is no larger than the tiling.
  void run(Range rows, Range columns, const Sink& sink, SpanTimer& timer);

  /// Call it when the problem has been replaced by another of the same kind and shape.
  void restart() { held_block_ = -1; }

 private:
  /// What a thin tile fetches of B at once, and the chunk and window that it lies in.
  struct Slab {
    Range chunk;
    Range window;
    Range columns;
    Range blocks;
  };

  void plan_thin_slabs(const Tiling& tiling);
  Capacity capacity(const Tiling& tiling) const;

  void run_wide(Range rows, Range columns, const Sink& sink, SpanTimer& timer);
  void expand_b(Range columns, Range blocks);
  void multiply_strip(Range rows, int64_t strip, Range columns, Range blocks, Prefetch& prefetch);

  void run_thin(Range rows, Range columns, const Sink& sink, SpanTimer& timer);
  Slab slab_after(Slab slab, Range columns) const;
  void hold_a(Range rows, Range window);
  void multiply_slab(Range rows, const Slab& slab, Prefetch prefetch, SpanTimer& timer);

  KPanel k_panel(Range blocks) const;
  void expand(Side side, const PackedPanels& from, Range blocks, Place to);
  void finish(Range rows, const RowFlags* row_flags, Range columns, const Sink& sink);

  const Problem& problem_;
  const Isa isa_;
  const Survey survey_;
  const bool thin_;
  const Range all_blocks_;
  const int64_t panel_blocks_;  // in a K panel
  int64_t group_columns_;       // of a micro-tile
  int64_t chunk_columns_;       // whose sums are under way at once
  int64_t slab_columns_;
  int64_t slab_blocks_;
  int64_t window_blocks_;  // how much of K a thin tile holds of A
  int64_t band_rows_;      // A is packed this many rows at a time

  PackedPanels a_packed_;
  PackedPanels b_packed_;
  RowFlags* a_flags_;
  RowFlags* b_flags_;
  float* values_;
  std::unique_ptr<Method> method_;

  Range held_rows_;  // what a thin tile holds of A
  int64_t held_block_ = -1;
};

}  // namespace nibblas
