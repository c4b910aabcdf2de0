#pragma once

#include <cstdint>

#include "core/memory.h"
#include "matmul/exact/accumulate.h"
#include "matmul/exact/expand.h"
#include "matmul/exact/wide_sum.h"
#include "matmul/packed.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// What the K panels so far have shown about 16 rows.
struct PanelHistory {
  uint8_t lowest[kPanelRows];
  uint8_t highest[kPanelRows];
  uint16_t nan_rows;

  /// Takes in the next K panel, and sets its running span.
  void extend(ExpandedPanel& panel, bool first);
};

/// Room for one operand's part of a tile over one K panel.
struct OperandScratch {
  PackedPanels packed;
  ExpandedPanel* expanded;
  PanelHistory* history;
};

/// One thread's memory for tiles of up to a given size. With an empty arena it is only measured.
struct ExactScratch {
  ExactScratch(Arena& arena, const Tiling& tiling, int64_t depth);

  int64_t panel_blocks;  ///< Blocks in a K panel.
  OperandScratch a;      ///< One panel is expanded at a time.
  OperandScratch b;      ///< All panels are.

  /// [micro-tile][16][48]. With a single K panel, every micro-tile uses the first.
  double* sums;
  double* squares;
  bool* has_squares;  ///< [micro-tile]

  int32_t* dots;  ///< [kWideBlocks][16][48]
  float* strip;   ///< [16][tiling.n]
  float* bias;    ///< [tiling.n]

  /// For redoing 16 x 16 sums.
  OperandScratch redo_a;
  OperandScratch redo_b;
  WideSum* wide_sums;
};

}  // namespace nibblas
