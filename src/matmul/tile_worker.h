#pragma once

#include <optional>

#include "matmul/tile_loop.h"

namespace nibblas {

/// One thread's state for the tiles of a problem: it sums, redoes the extreme rows and columns
/// exactly, and runs the epilogue.
class TileWorker {
 public:
  /// With null `memory` it only measures.
  TileWorker(const Problem& problem, const Tiling& tiling, Isa isa, void* memory);
  TileWorker(const TileWorker&) = delete;
  TileWorker& operator=(const TileWorker&) = delete;

  static int64_t scratch_bytes(const Problem& problem, const Tiling& tiling, Isa isa);

  /// Goes on to another problem, if that differs only in its addresses.
  bool take_over(const Problem& problem);

  void run(Range rows, Range columns, SpanTimer& timer);

 private:
  void redo_extremes(const Sums& sums, const RowFlags* row_flags, const RowFlags* column_flags,
                     SpanTimer& timer);
  TileLoop& exact_loop();

  Problem problem_;
  const Isa isa_;
  const bool redoes_extremes_;
  Arena arena_;
  TileLoop loop_;
  std::optional<Problem> exact_problem_;
  std::optional<TileLoop> exact_loop_;
};

}  // namespace nibblas
