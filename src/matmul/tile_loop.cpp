#include "matmul/tile_loop.h"

#include <algorithm>
#include <bit>

#include "matmul/bounded/direct.h"

namespace nibblas {
namespace {

constexpr int64_t kThinSlabBits = 16384;   // of each row of B: long reads, and 32 KiB a panel
constexpr int64_t kHeldBytes = 768 << 10;  // of expanded A
constexpr int64_t kShortSlabBlocks = 16;   // rows shorter than this make a slab wider
constexpr int64_t kLongChunkColumns = 768;
constexpr int64_t kFewStrips = 8;  // so few stay in the cache, and all of them fetch B ahead

int64_t panels_in(Range range) { return ceil_div(range.size, kPanelRows); }

Range first_piece(Range whole, int64_t step) { return whole.piece(0, step); }

/// It is empty after the last.
Range piece_after(Range piece, Range whole, int64_t step) {
  return {piece.end(), std::min(whole.end() - piece.end(), step)};
}

/// A K panel ends where a run does, so that it has no effect on the result.
int64_t whole_runs(int64_t depth, const Problem& problem, Isa isa) {
  if (depth >= problem.k()) return depth;
  return round_up(depth, run_length(isa, problem.compute, problem.a.matrix, problem.b.matrix));
}

void prefetch_output(const Epilogue& epilogue, Range rows, Range columns) {
  const Plane<uint8_t>& out = epilogue.out;
  if (out.column_stride <= 0 || out.column_stride > 4) return;
  const int halves = epilogue.activation == Activation::none ? 0 : 1;
  for (int64_t row = rows.begin; row < rows.end(); ++row) {
    const uint8_t* first = out.at(row, columns.begin >> halves);
    for (int64_t at = 0; at < (columns.size >> halves) * out.column_stride; at += kCacheLine) {
      prefetch_address(reinterpret_cast<uintptr_t>(first + at));
    }
  }
}

void spread_nans(const Sums& sums, const RowFlags* row_flags, const RowFlags* column_flags) {
  const auto has_nan = [](const RowFlags* flags, Range range) {
    return std::any_of(flags, flags + panels_in(range), [](RowFlags f) { return f.nan != 0; });
  };
  if (!has_nan(row_flags, sums.rows) && !has_nan(column_flags, sums.columns)) return;
  for (int64_t strip = 0; strip < panels_in(sums.rows); ++strip) {
    for (int64_t panel = 0; panel < panels_in(sums.columns); ++panel) {
      const unsigned rows = row_flags[strip].nan;
      const unsigned columns = column_flags[panel].nan;
      if ((rows | columns) == 0) continue;
      float* corner = sums.values + (strip * sums.pitch + panel) * kPanelRows;
      for (int i = 0; i < kPanelRows * kPanelRows; ++i) {
        if (((rows >> i / kPanelRows | columns >> i % kPanelRows) & 1) == 0) continue;
        corner[i / kPanelRows * sums.pitch + i % kPanelRows] = std::bit_cast<float>(kFloat32NaN);
      }
    }
  }
}

}  // namespace

TileLoop::TileLoop(const Problem& problem, const Tiling& tiling, Isa isa, Arena& arena)
    : problem_(problem),
      isa_(isa),
      survey_(survey_for(problem.compute, problem.a.matrix, problem.b.matrix)),
      thin_(tiling.m <= kThinRows),
      all_blocks_{0, blocks_of(problem.a.matrix)},
      panel_blocks_(whole_runs(tiling.k, problem, isa) / kBlock),
      group_columns_(tiling.micro_n),
      chunk_columns_(tiling.n),
      slab_columns_(tiling.n),
      slab_blocks_(panel_blocks_),
      window_blocks_(panel_blocks_),
      // A band of rows that lie side by side takes whole cache lines.
      band_rows_(problem.a.is_k_outer() && !thin_ ? 8 * kCacheLine / problem.a.matrix.bits
                                                  : kPanelRows) {
  if (thin_) plan_thin_slabs(tiling);
  a_packed_ = PackedPanels::take(arena, problem.a.matrix, band_rows_, panel_blocks_);
  b_packed_ = PackedPanels::take(arena, problem.b.matrix, slab_columns_, panel_blocks_);
  const Capacity room = capacity(tiling);
  a_flags_ = arena.take<RowFlags>(room.a_panels);
  b_flags_ = arena.take<RowFlags>(room.b_panels);
  values_ = arena.take<float>((thin_ ? tiling.m : kPanelRows) * chunk_columns_);
  const auto make = problem.compute == Compute::int8_exact ? make_mxfp4_method
                    : problem.compute == Compute::float64  ? make_float64_method
                                                           : make_bounded_method;
  method_ = make(problem, isa, room, arena);
}

void TileLoop::plan_thin_slabs(const Tiling& tiling) {
  const DirectShape shape = direct_shape(isa_, problem_.compute, problem_.b.matrix, problem_.m());
  const bool direct = shape.rows > 0;
  const auto whole = [&](int64_t most, int64_t step) {
    return std::max(std::min(round_down(most, step), round_up(all_blocks_.size, step)), step);
  };
  if (direct) group_columns_ = int64_t{shape.panels} * kPanelRows;
  if (!problem_.b.is_k_outer()) {
    const int64_t groups =
        std::max<int64_t>(kShortSlabBlocks / std::max<int64_t>(all_blocks_.size, 1), 1);
    slab_columns_ = std::min(slab_columns_, groups * group_columns_);
    slab_blocks_ = whole(kThinSlabBits / problem_.b.matrix.bits / kBlock, panel_blocks_);
  }
  const int64_t block_bytes =
      direct ? 1024 : tiling.m * kBlock * describe(problem_.compute).element_bytes;
  slab_blocks_ = std::min(slab_blocks_, whole(kHeldBytes / block_bytes, panel_blocks_));
  window_blocks_ = whole(kHeldBytes / block_bytes, slab_blocks_);
  // Each chunk expands A again, unless one window holds it all.
  const int64_t slabs = window_blocks_ < all_blocks_.size ? kLongChunkColumns / slab_columns_ : 1;
  chunk_columns_ = std::min(chunk_columns_, std::max<int64_t>(slabs, 1) * slab_columns_);
}

Capacity TileLoop::capacity(const Tiling& tiling) const {
  const int64_t strips = tiling.m / kPanelRows;
  const int64_t panels = chunk_columns_ / kPanelRows;
  const int64_t micro_tiles = strips * ceil_div(chunk_columns_, group_columns_);
  return {.blocks = panel_blocks_,
          .a_slots = thin_ ? strips * (window_blocks_ / panel_blocks_) : 1,
          .b_slots = thin_ ? kMicroPanels : panels,
          .a_panels = strips,
          .b_panels = panels,
          .sums = thin_ || all_blocks_.size > panel_blocks_ ? micro_tiles : 1,
          .keeps_a = thin_};
}

void TileLoop::run(Range rows, Range columns, const Sink& sink, SpanTimer& timer) {
  if (all_blocks_.size > 0) {
    return thin_ ? run_thin(rows, columns, sink, timer) : run_wide(rows, columns, sink, timer);
  }
  *a_flags_ = {};
  std::fill_n(b_flags_, chunk_columns_ / kPanelRows, RowFlags());
  for (int64_t strip = 0; strip < panels_in(rows); ++strip) {
    for (int64_t chunk = 0; chunk * chunk_columns_ < columns.size; ++chunk) {
      std::fill_n(values_, kPanelRows * chunk_columns_, 0.0F);
      finish(rows.piece(strip, kPanelRows), a_flags_, columns.piece(chunk, chunk_columns_), sink);
    }
  }
}

void TileLoop::run_wide(Range rows, Range columns, const Sink& sink, SpanTimer& timer) {
  const int64_t strips = panels_in(rows);
  const int64_t groups = ceil_div(columns.size, group_columns_);
  const int64_t fetching_b = strips <= kFewStrips ? strips : 1;
  for (Range blocks = first_piece(all_blocks_, panel_blocks_); blocks.size > 0;) {
    const Range next_blocks = piece_after(blocks, all_blocks_, panel_blocks_);
    expand_b(columns, blocks);
    timer.lap(Stage::pack, "b");

    PackedPanels a;
    Range band{rows.begin, 0};
    Prefetch next;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Range lines = rows.piece(strip, kPanelRows);
      if (lines.begin == band.end()) {
        band = piece_after(band, rows, band_rows_);
        a = problem_.a.slab(isa_, survey_, band, blocks, a_packed_);
      }
      expand(Side::left, a.from((lines.begin - band.begin) / kPanelRows, 0), blocks, {strip, 0});
      timer.lap(Stage::pack, "a");

      if (next_blocks.size > 0 && strip == strips - fetching_b) {
        next = problem_.b.prefetch(columns, next_blocks);
        next.spread_over(fetching_b * groups * blocks.size);
      } else if (lines.end() == band.end() &&
                 (next_blocks.size == 0 || strip < strips - fetching_b)) {
        next = problem_.a.prefetch(piece_after(band, rows, band_rows_), blocks);
        next.spread_over(groups * blocks.size);
      }
      multiply_strip(lines, strip, columns, blocks, next);
      timer.lap(Stage::multiply, method_->take_name());
      if (next_blocks.size == 0) finish(lines, a_flags_ + strip, columns, sink);
    }
    blocks = next_blocks;
  }
}

void TileLoop::expand_b(Range columns, Range blocks) {
  // Rows that run along K are packed a panel at a time, which stays in level 1 until it is
  // expanded.
  const bool at_once = problem_.b.is_k_outer() || is_expanded(problem_.b.matrix, problem_.compute);
  const int64_t step = at_once ? chunk_columns_ : kPanelRows;
  int64_t panel = 0;
  for (Range part = first_piece(columns, step); part.size > 0;
       part = piece_after(part, columns, step)) {
    const PackedPanels b = problem_.b.slab(isa_, survey_, part, blocks, b_packed_);
    for (int64_t i = 0; i < panels_in(part); ++i, ++panel) {
      expand(Side::right, b.from(i, 0), blocks, {panel, panel});
    }
  }
}

void TileLoop::multiply_strip(Range rows, int64_t strip, Range columns, Range blocks,
                              Prefetch& prefetch) {
  const int64_t groups = ceil_div(columns.size, group_columns_);
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t panel = group * group_columns_ / kPanelRows;
    const int64_t sums = blocks.size == all_blocks_.size ? 0 : strip * groups + group;
    if (blocks.end() == all_blocks_.size) {
      prefetch_output(problem_.epilogue, rows, columns.piece(group, group_columns_));
    }
    method_->multiply({{strip, 0},
                       {panel, panel},
                       sums,
                       rows,
                       columns.piece(group, group_columns_),
                       values_ + group * group_columns_,
                       chunk_columns_},
                      k_panel(blocks), prefetch);
  }
}

void TileLoop::run_thin(Range rows, Range columns, const Sink& sink, SpanTimer& timer) {
  const Range chunk = first_piece(columns, chunk_columns_);
  const Range window = first_piece(all_blocks_, window_blocks_);
  Slab slab{chunk, window, first_piece(chunk, slab_columns_), first_piece(window, slab_blocks_)};
  while (slab.chunk.size > 0) {
    const Slab next = slab_after(slab, columns);
    hold_a(rows, slab.window);
    timer.lap(Stage::pack, "a");
    multiply_slab(rows, slab, problem_.b.prefetch(next.columns, next.blocks), timer);
    if (next.chunk.begin != slab.chunk.begin) finish(rows, a_flags_, slab.chunk, sink);
    slab = next;
  }
}

TileLoop::Slab TileLoop::slab_after(Slab slab, Range columns) const {
  slab.blocks = piece_after(slab.blocks, slab.window, slab_blocks_);
  if (slab.blocks.size > 0) return slab;
  slab.columns = piece_after(slab.columns, slab.chunk, slab_columns_);
  if (slab.columns.size == 0) {
    slab.window = piece_after(slab.window, all_blocks_, window_blocks_);
    if (slab.window.size == 0) {
      slab.chunk = piece_after(slab.chunk, columns, chunk_columns_);
      slab.window = first_piece(all_blocks_, window_blocks_);
    }
    slab.columns = first_piece(slab.chunk, slab_columns_);
  }
  slab.blocks = first_piece(slab.window, slab_blocks_);
  return slab;
}

void TileLoop::hold_a(Range rows, Range window) {
  if (held_block_ == window.begin && held_rows_.begin == rows.begin) return;
  for (int64_t index = 0; index * panel_blocks_ < window.size; ++index) {
    const Range blocks = window.piece(index, panel_blocks_);
    for (int64_t strip = 0; strip < panels_in(rows); ++strip) {
      expand(Side::left,
             problem_.a.slab(isa_, survey_, rows.piece(strip, kPanelRows), blocks, a_packed_),
             blocks, {strip, index * panels_in(rows) + strip});
    }
  }
  held_rows_ = rows;
  held_block_ = window.begin;
}

void TileLoop::multiply_slab(Range rows, const Slab& slab, Prefetch prefetch, SpanTimer& timer) {
  const int64_t strips = panels_in(rows);
  const int64_t groups = ceil_div(slab.columns.size, group_columns_);
  const int64_t first_group = (slab.columns.begin - slab.chunk.begin) / group_columns_;
  const int64_t first_slot = (slab.blocks.begin - slab.window.begin) / panel_blocks_ * strips;
  prefetch.spread_over(groups * strips * slab.blocks.size);
  for (int64_t index = 0; index * panel_blocks_ < slab.blocks.size; ++index) {
    const Range blocks = slab.blocks.piece(index, panel_blocks_);
    const PackedPanels b = problem_.b.slab(isa_, survey_, slab.columns, blocks, b_packed_);
    for (int64_t group = 0; group < groups; ++group) {
      const Range part = slab.columns.piece(group, group_columns_);
      const int64_t in_slab = (part.begin - slab.columns.begin) / kPanelRows;
      const int64_t panel = (part.begin - slab.chunk.begin) / kPanelRows;
      for (int64_t i = 0; i < panels_in(part); ++i) {
        expand(Side::right, b.from(in_slab + i, 0), blocks, {panel + i, i});
      }
      timer.lap(Stage::pack, "b");
      if (blocks.end() == all_blocks_.size) prefetch_output(problem_.epilogue, rows, part);
      for (int64_t strip = 0; strip < strips; ++strip) {
        method_->multiply({{strip, first_slot + index * strips + strip},
                           {panel, 0},
                           (first_group + group) * strips + strip,
                           rows.piece(strip, kPanelRows),
                           part,
                           values_ + (strip * chunk_columns_ + panel) * kPanelRows,
                           chunk_columns_},
                          k_panel(blocks), prefetch);
      }
      timer.lap(Stage::multiply, method_->take_name());
    }
  }
}

KPanel TileLoop::k_panel(Range blocks) const {
  const int64_t length = std::min(blocks.size * kBlock, problem_.k() - blocks.begin * kBlock);
  return {static_cast<int>(blocks.size), static_cast<int>(length), blocks.begin == 0,
          blocks.end() == all_blocks_.size};
}

void TileLoop::expand(Side side, const PackedPanels& from, Range blocks, Place to) {
  RowFlags& flags = (side == Side::left ? a_flags_ : b_flags_)[to.panel];
  if (blocks.begin == 0) flags = {};
  flags.include(*from.flags);
  method_->expand(side, from, k_panel(blocks), to);
}

void TileLoop::finish(Range rows, const RowFlags* row_flags, Range columns, const Sink& sink) {
  const Sums sums{rows, columns, values_, chunk_columns_};
  spread_nans(sums, row_flags, b_flags_);
  sink(sums, row_flags, b_flags_);
}

}  // namespace nibblas
