#include "matmul/source.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/parallel.h"
#include "core/span_timer.h"

namespace nibblas {
namespace {

void prefetch_now(const uint8_t* start, int64_t row_bytes, int64_t stride, int64_t rows) {
  if (stride >= 0 && stride <= row_bytes && rows > 0)
    row_bytes += (std::exchange(rows, 1) - 1) * stride;
  for (int64_t row = 0; row < rows; ++row) {
    const uintptr_t begin = reinterpret_cast<uintptr_t>(start) + row * stride;
    for (uintptr_t at = begin & -kCacheLine; at < begin + row_bytes; at += kCacheLine) {
      prefetch_address(at);
    }
  }
}

}  // namespace

PackedPanels Source::slab(Isa isa, Survey survey, Range rows, Range blocks,
                          const PackedPanels& scratch) const {
  if (packed) return packed->from(rows.begin / kPanelRows, blocks.begin);
  pack_panels(isa, matrix, rows, blocks, scratch);
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    scratch.flags[panel] = survey_panel(isa, matrix, survey, scratch.from(panel, 0), blocks.size);
  }
  return scratch;
}

Prefetch Source::prefetch(Range rows, Range blocks) const {
  if (rows.size <= 0) return {};
  if (packed) {
    const PackedPanels part = packed->from(rows.begin / kPanelRows, blocks.begin);
    const int64_t panels = ceil_div(rows.size, kPanelRows);
    prefetch_now(part.scales, blocks.size * part.scale_bytes, part.blocks * part.scale_bytes,
                 panels);
    return {part.elements, blocks.size * part.block_bytes, part.blocks * part.block_bytes, panels};
  }
  const auto bytes = [&](int64_t count) { return count * matrix.bits / 8; };
  const int64_t k = blocks.begin * kBlock;
  const int64_t depth = std::min(blocks.size * kBlock, matrix.depth - k);
  const uint8_t* start = matrix.address(rows.begin, k);
  if (matrix.k_stride != 1) return {};

  const ScaleMap& map = matrix.scale_map;
  if (matrix.format != nullptr && map.rows.group == 1 && map.blocks.stride <= 4) {
    const int length = matrix.format->block_size;
    prefetch_now(
        matrix.scales + matrix.scale_row_offset(rows.begin) + map.blocks.offset(k / length),
        map.blocks.offset(ceil_div(depth, length)) + 1, map.rows.stride,
        map.blocks.stride > 0 ? rows.size : 0);
  }
  return {start, bytes(depth), bytes(matrix.row_stride), rows.size};
}

void Source::pack_into(const PackedPanels& panels, Survey survey, Isa isa, const Context& context) {
  // Pieces follow the source's lines, so that reads are long and a piece stays in level 2.
  const int64_t piece_rows = matrix.is_k_outer() ? 8192 / matrix.bits : 2 * kPanelRows;
  const int64_t piece_blocks = matrix.is_k_outer() ? 4 : 1024 / matrix.bits;
  const Range all_blocks{0, blocks_of(matrix)};
  const int64_t along = ceil_div(all_blocks.size, piece_blocks);
  const int64_t pieces = ceil_div(matrix.rows, piece_rows) * along;
  const double nanoseconds = 0.025 * matrix.bits * static_cast<double>(matrix.rows * matrix.depth);

  std::fill_n(panels.flags, ceil_div(matrix.rows, kPanelRows), RowFlags());
  parallel_for(pieces, workers_for(nanoseconds, context), context, [&](int64_t index, int worker) {
    SpanTimer timer(context.trace, worker);
    const Range rows = Range{0, matrix.rows}.piece(index / along, piece_rows);
    const Range blocks = all_blocks.piece(index % along, piece_blocks);
    const PackedPanels piece = panels.from(rows.begin / kPanelRows, blocks.begin);
    pack_panels(isa, matrix, rows, blocks, piece);
    for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
      const RowFlags found = survey_panel(isa, matrix, survey, piece.from(panel, 0), blocks.size);
      if (found.nan != 0) std::atomic_ref(piece.flags[panel].nan) |= found.nan;
      if (found.extreme != 0) std::atomic_ref(piece.flags[panel].extreme) |= found.extreme;
    }
    timer.lap(Stage::pack, "panels");
  });
  packed = panels;
}

}  // namespace nibblas
