#include "matmul/exact/scratch.h"

#include <algorithm>

namespace nibblas {
namespace {

OperandScratch take_operand(Arena& arena, int64_t rows, int64_t expanded_rows, int64_t blocks) {
  const OperandScratch scratch{
      PackedPanels::take(arena, rows, blocks),
      arena.take<ExpandedPanel>(expanded_rows / kPanelRows),
      arena.take<PanelHistory>(rows / kPanelRows),
  };
  for (int64_t i = 0; i < expanded_rows / kPanelRows; ++i) {
    const ExpandedPanel panel = ExpandedPanel::take(arena, blocks);
    if (scratch.expanded != nullptr) scratch.expanded[i] = panel;
  }
  return scratch;
}

}  // namespace

void PanelHistory::extend(ExpandedPanel& panel, bool first) {
  PanelHistory next;
  uint8_t span = 0;
  for (int row = 0; row < kPanelRows; ++row) {
    next.lowest[row] = std::min(panel.lowest[row], first ? kNoScale : lowest[row]);
    next.highest[row] = std::max(panel.highest[row], first ? uint8_t{0} : highest[row]);
    span =
        std::max<uint8_t>(span, std::max(next.highest[row], next.lowest[row]) - next.lowest[row]);
  }
  next.nan_rows = panel.nan_rows | (first ? 0 : nan_rows);
  *this = next;
  panel.bounds.running_span = span;
}

ExactScratch::ExactScratch(Arena& arena, const Tiling& tiling, int64_t depth)
    : panel_blocks(tiling.k / kBlock) {
  const int64_t micro_tiles =
      depth > tiling.k ? tiling.m / kPanelRows * ceil_div(tiling.n, kMicroColumns) : 1;
  a = take_operand(arena, tiling.m, kPanelRows, panel_blocks);
  b = take_operand(arena, tiling.n, tiling.n, panel_blocks);
  dots = arena.take<int32_t>(int64_t{kWideBlocks} * kMicroElements);
  strip = arena.take<float>(kPanelRows * tiling.n);
  bias = arena.take<float>(tiling.n);
  has_squares = arena.take<bool>(micro_tiles);
  sums = arena.take<double>(micro_tiles * kMicroElements);
  squares = arena.take<double>(micro_tiles * kMicroElements);
  redo_a = take_operand(arena, kPanelRows, kPanelRows, panel_blocks);
  redo_b = take_operand(arena, kPanelRows, kPanelRows, panel_blocks);
  wide_sums = arena.take<WideSum>(int64_t{kPanelRows} * kPanelRows);
}

}  // namespace nibblas
