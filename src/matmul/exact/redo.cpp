#include "matmul/exact/redo.h"

#include <algorithm>
#include <bit>
#include <span>

namespace nibblas {
namespace {

struct Cell {
  uint8_t row;
  uint8_t column;
};

void add_k_panel(const ExactOperands& operands, std::span<const Cell> cells, int blocks,
                 const ExactScratch& scratch) {
  const ExpandedPanel& a = *scratch.redo_a.expanded;
  const ExpandedPanel& b = *scratch.redo_b.expanded;
  const MicroTile tile{a.int8, {b.int8}, cells.back().row + 1, 1};
  for (int first = 0; first < blocks; first += kWideBlocks) {
    const int count = std::min(kWideBlocks, blocks - first);
    operands.kernel.block_dots(tile, first, count, scratch.dots);
    for (int i = 0; i < count; ++i) {
      const int32_t* dots = scratch.dots + i * kMicroElements;
      const uint8_t* a_scales = a.scales + (first + i) * kPanelRows;
      const uint8_t* b_scales = b.scales + (first + i) * kPanelRows;
      WideSum* sum = scratch.wide_sums;
      for (const auto [row, column] : cells) {
        (sum++)->add(dots[row * kMicroColumns + column], a_scales[row] + b_scales[column]);
      }
    }
  }
}

}  // namespace

void redo_sums(const ExactOperands& operands, Range rows, Range columns,
               const uint16_t (&open)[kPanelRows], const ExactScratch& scratch, float* out,
               int64_t pitch) {
  Cell cells[kPanelRows * kPanelRows];
  size_t count = 0;
  for (int row = 0; row < rows.size; ++row) {
    for (unsigned bits = open[row]; bits != 0; bits &= bits - 1) {
      cells[count++] = {static_cast<uint8_t>(row), static_cast<uint8_t>(std::countr_zero(bits))};
    }
  }
  if (count == 0) return;

  std::fill_n(scratch.wide_sums, count, WideSum());
  for (int64_t index = 0; index * scratch.panel_blocks < operands.blocks.size; ++index) {
    const Range blocks = operands.blocks.piece(index, scratch.panel_blocks);
    const auto size = static_cast<int>(blocks.size);
    operands.expand_a(operands.a.slab(operands.isa, rows, blocks, scratch.redo_a.packed), size,
                      *scratch.redo_a.expanded);
    operands.expand_b(operands.b.slab(operands.isa, columns, blocks, scratch.redo_b.packed), size,
                      *scratch.redo_b.expanded);
    add_k_panel(operands, {cells, count}, size, scratch);
  }
  for (size_t i = 0; i < count; ++i) {
    out[cells[i].row * pitch + cells[i].column] = scratch.wide_sums[i].to_float(operands.exponent);
  }
}

}  // namespace nibblas
