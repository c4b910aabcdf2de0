// The packed form of an operand: its 4-bit codes, regrouped into panels of 16 rows. A and B share
// it (B's rows are its columns), and it depends on no kernel and no tile.
//
//   codes   [panel][block][4 lines][16 rows] uint32, each holding 8 codes in order of k
//   scales  [panel][block][16 rows] uint8
//
// Padding is zero codes. A block that adds nothing to a sum has scale byte kNoScale: its codes are
// then +0 if it is a zero block, and -0 if its scale was NaN.
#pragma once

#include <cstdint>

#include "core/integer.h"
#include "core/memory.h"
#include "formats/block_matrix.h"
#include "matmul/geometry.h"
#include "nibblas/machine.h"

namespace nibblas {

inline constexpr int kPackedBlockBytes = kPanelRows * kBlock / 2;
inline constexpr uint8_t kNoScale = 255;

struct PackedPanels {
  uint8_t* codes = nullptr;
  uint8_t* scales = nullptr;
  int64_t blocks = 0;  ///< In each panel.

  static PackedPanels take(Arena& arena, int64_t rows, int64_t blocks) {
    const int64_t count = ceil_div(rows, kPanelRows) * blocks;
    return {arena.take<uint8_t>(count * kPackedBlockBytes), arena.take<uint8_t>(count * kPanelRows),
            blocks};
  }

  static int64_t bytes(int64_t rows, int64_t blocks) {
    Arena arena;
    take(arena, rows, blocks);
    return arena.used();
  }

  /// The part that starts at this panel and block.
  PackedPanels from(int64_t panel, int64_t block) const {
    const int64_t index = panel * blocks + block;
    return {codes + index * kPackedBlockBytes, scales + index * kPanelRows, blocks};
  }
};

/// Packs a part of `matrix` to the start of `to`. `rows` begins at a multiple of 16.
void pack_panels(Isa isa, const BlockMatrix& matrix, Range rows, Range blocks,
                 const PackedPanels& to);

}  // namespace nibblas
