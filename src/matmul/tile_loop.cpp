#include "matmul/tile_loop.h"

#include <algorithm>
#include <bit>

#include "matmul/bounded/direct.h"

namespace nibblas {
namespace {

constexpr int64_t kThinSlabBits = 16384;   // of each row of B: long reads, and 32 KiB a panel
constexpr int64_t kHeldBytes = 768 << 10;  // of expanded A

int64_t panels_in(Range range) { return ceil_div(range.size, kPanelRows); }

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
      slab_blocks_(panel_blocks_),
      window_blocks_(panel_blocks_),
      // A band of rows that lie side by side takes whole cache lines.
      band_rows_(problem.a.is_k_outer() && !thin_ ? 8 * kCacheLine / problem.a.matrix.bits
                                                  : kPanelRows) {
  if (thin_) plan_thin_slabs(tiling);
  pitch_ = chunk_columns_;
  a_packed_ = PackedPanels::take(arena, problem.a.matrix, band_rows_, panel_blocks_);
  b_packed_ = PackedPanels::take(arena, problem.b.matrix, chunk_columns_, panel_blocks_);
  const Capacity room = capacity(tiling);
  a_flags_ = arena.take<RowFlags>(room.a_panels);
  b_flags_ = arena.take<RowFlags>(room.b_panels);
  values_ = arena.take<float>((thin_ ? tiling.m : kPanelRows) * pitch_);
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
    chunk_columns_ = std::min(chunk_columns_, group_columns_);
    slab_blocks_ = whole(kThinSlabBits / problem_.b.matrix.bits / kBlock, panel_blocks_);
  }
  const int64_t block_bytes =
      direct ? 1024 : tiling.m * kBlock * describe(problem_.compute).element_bytes;
  slab_blocks_ = std::min(slab_blocks_, whole(kHeldBytes / block_bytes, panel_blocks_));
  window_blocks_ = whole(kHeldBytes / block_bytes, slab_blocks_);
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
      std::fill_n(values_, kPanelRows * pitch_, 0.0F);
      finish(rows.piece(strip, kPanelRows), a_flags_, columns.piece(chunk, chunk_columns_), sink);
    }
  }
}

void TileLoop::run_wide(Range rows, Range columns, const Sink& sink, SpanTimer& timer) {
  const int64_t band_strips = band_rows_ / kPanelRows;
  for (int64_t index = 0; index * panel_blocks_ < all_blocks_.size; ++index) {
    const Range blocks = all_blocks_.piece(index, panel_blocks_);
    // Rows that run along K are packed a panel at a time, which stays in level 1.
    const int64_t step = problem_.b.is_k_outer() ? chunk_columns_ : kPanelRows;
    for (int64_t first = 0; first < columns.size; first += step) {
      const Range part = columns.piece(first / step, step);
      const PackedPanels b = problem_.b.slab(isa_, survey_, part, blocks, b_packed_);
      for (int64_t i = 0, panel = first / kPanelRows; i < panels_in(part); ++i, ++panel) {
        expand(Side::right, b.from(i, 0), blocks, {panel, panel});
      }
    }
    timer.lap(Stage::pack, "b");

    PackedPanels a;
    for (int64_t strip = 0; strip < panels_in(rows); ++strip) {
      const int64_t band = strip / band_strips;
      if (strip % band_strips == 0) {
        a = problem_.a.slab(isa_, survey_, rows.piece(band, band_rows_), blocks, a_packed_);
      }
      expand(Side::left, a.from(strip % band_strips, 0), blocks, {strip, 0});
      timer.lap(Stage::pack, "a");

      Prefetch next;
      if (strip + 1 < panels_in(rows)) {
        if ((strip + 1) % band_strips == 0) {
          next = problem_.a.prefetch(rows.piece(band + 1, band_rows_), blocks);
        }
      } else if (blocks.end() < all_blocks_.size) {
        next = problem_.b.prefetch(columns, all_blocks_.piece(index + 1, panel_blocks_));
      }
      multiply_strip(rows.piece(strip, kPanelRows), strip, columns, blocks, next);
      timer.lap(Stage::multiply, method_->take_name());
      if (blocks.end() < all_blocks_.size) continue;
      finish(rows.piece(strip, kPanelRows), a_flags_ + strip, columns, sink);
    }
  }
}

void TileLoop::multiply_strip(Range rows, int64_t strip, Range columns, Range blocks,
                              Prefetch prefetch) {
  const int64_t groups = ceil_div(columns.size, group_columns_);
  prefetch.spread_over(groups * blocks.size);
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
                       pitch_},
                      k_panel(blocks), prefetch);
  }
}

void TileLoop::run_thin(Range rows, Range columns, const Sink& sink, SpanTimer& timer) {
  const int64_t slabs = ceil_div(all_blocks_.size, slab_blocks_);
  for (int64_t chunk = 0; chunk * chunk_columns_ < columns.size; ++chunk) {
    const Range part = columns.piece(chunk, chunk_columns_);
    for (int64_t slab = 0; slab < slabs; ++slab) {
      const Range blocks = all_blocks_.piece(slab, slab_blocks_);
      hold_a(rows, round_down(blocks.begin, window_blocks_));
      timer.lap(Stage::pack, "a");
      const Range next = slab + 1 < slabs ? part : columns.piece(chunk + 1, chunk_columns_);
      multiply_slab(rows, part, blocks,
                    problem_.b.prefetch(next, all_blocks_.piece((slab + 1) % slabs, slab_blocks_)),
                    timer);
    }
    finish(rows, a_flags_, part, sink);
  }
}

void TileLoop::hold_a(Range rows, int64_t first_block) {
  if (held_block_ == first_block && held_rows_.begin == rows.begin) return;
  const Range window = all_blocks_.piece(first_block / window_blocks_, window_blocks_);
  for (int64_t index = 0; index * panel_blocks_ < window.size; ++index) {
    const Range blocks = window.piece(index, panel_blocks_);
    for (int64_t strip = 0; strip < panels_in(rows); ++strip) {
      expand(Side::left,
             problem_.a.slab(isa_, survey_, rows.piece(strip, kPanelRows), blocks, a_packed_),
             blocks, {strip, index * panels_in(rows) + strip});
    }
  }
  held_rows_ = rows;
  held_block_ = first_block;
}

void TileLoop::multiply_slab(Range rows, Range columns, Range slab, Prefetch prefetch,
                             SpanTimer& timer) {
  const int64_t strips = panels_in(rows);
  const int64_t groups = ceil_div(columns.size, group_columns_);
  const int64_t first_slot = (slab.begin - held_block_) / panel_blocks_ * strips;
  prefetch.spread_over(groups * strips * slab.size);
  for (int64_t index = 0; index * panel_blocks_ < slab.size; ++index) {
    const Range blocks = slab.piece(index, panel_blocks_);
    const PackedPanels b = problem_.b.slab(isa_, survey_, columns, blocks, b_packed_);
    for (int64_t group = 0; group < groups; ++group) {
      const Range part = columns.piece(group, group_columns_);
      const int64_t panel = group * group_columns_ / kPanelRows;
      for (int64_t i = 0; i < panels_in(part); ++i) {
        expand(Side::right, b.from(panel + i, 0), blocks, {panel + i, i});
      }
      timer.lap(Stage::pack, "b");
      for (int64_t strip = 0; strip < strips; ++strip) {
        const Place a{strip, first_slot + index * strips + strip};
        method_->multiply({a,
                           {panel, 0},
                           group * strips + strip,
                           rows.piece(strip, kPanelRows),
                           part,
                           values_ + (strip * pitch_ + panel) * kPanelRows,
                           pitch_},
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
  const Sums sums{rows, columns, values_, pitch_};
  spread_nans(sums, row_flags, b_flags_);
  sink(sums, row_flags, b_flags_);
}

}  // namespace nibblas
