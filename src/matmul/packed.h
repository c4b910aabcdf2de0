// The packed form of an operand: its elements at their own width, regrouped into panels of 16 rows.
// A and B share it (B's rows are its columns), and it depends on no kernel and no tile.
//
//   elements  [panel][block][one line for each bit of an element][16 rows] uint32, in order of k
//   scales    MX     [panel][block][16 rows] uint8
//             nvfp4  [panel][block][2 halves][16 rows] uint8
//             hif4   [panel][pair of blocks][16 rows] uint32
//   flags     [panel]
//
// The 16-bit types differ: of each 8 values, line j holds j and j + 4, as the bfloat16 kernel reads
// them. Padding is zero elements, or in a panel of one row, copies of it. The survey (survey.h)
// fills the flags, and may give an MX block that adds nothing to a sum the scale byte kNoScale.
#pragma once

#include <cstdint>

#include "core/integer.h"
#include "core/memory.h"
#include "formats/matrix.h"
#include "matmul/geometry.h"
#include "nibblas/machine.h"

namespace nibblas {

inline constexpr uint8_t kNoScale = 255;

/// One bit for each row of a panel.
struct RowFlags {
  uint16_t nan = 0;      ///< It has a NaN scale.
  uint16_t extreme = 0;  ///< It has a non-zero magnitude outside [2^-50, 2^50].

  void include(RowFlags other) {
    nan |= other.nan;
    extreme |= other.extreme;
  }
};

struct PackedPanels {
  uint8_t* elements = nullptr;
  uint8_t* scales = nullptr;
  RowFlags* flags = nullptr;
  int64_t blocks = 0;   ///< In each panel.
  int block_bytes = 0;  ///< Of elements.
  int scale_bytes = 0;  ///< For each block.

  /// Long dense panels are multiplied where they lie. An odd multiple of 2 KiB apart, they spread
  /// evenly over the cache's sets.
  static int64_t padded(const Matrix& kind, int64_t blocks) {
    if (kind.has_scales(DType::hif4_scale)) return round_up(blocks, 2);
    const int64_t unit = kind.bits == 16 ? 2 : 1;
    return kind.format != nullptr || blocks < 32 * unit ? blocks
                                                        : (ceil_div(blocks, unit) | 1) * unit;
  }

  static PackedPanels take(Arena& arena, const Matrix& kind, int64_t rows, int64_t blocks) {
    const int64_t panels = ceil_div(rows, kPanelRows);
    PackedPanels result{.blocks = padded(kind, blocks),
                        .block_bytes = kind.bits * kCacheLine,
                        .scale_bytes = kPanelRows * (kind.format == nullptr         ? 0
                                                     : kind.has_scales(DType::e8m0) ? 1
                                                                                    : 2)};
    result.elements = arena.take<uint8_t>(panels * result.blocks * result.block_bytes);
    result.scales = arena.take<uint8_t>(panels * result.blocks * result.scale_bytes);
    result.flags = arena.take<RowFlags>(panels);
    return result;
  }

  static int64_t bytes(const Matrix& kind, int64_t rows, int64_t blocks) {
    Arena arena;
    take(arena, kind, rows, blocks);
    return arena.used();
  }

  /// The part that starts at this panel and block.
  PackedPanels from(int64_t panel, int64_t block) const {
    const int64_t index = panel * blocks + block;
    return {elements + index * block_bytes,
            scales + index * scale_bytes,
            flags + panel,
            blocks,
            block_bytes,
            scale_bytes};
  }

  const uint32_t* lines() const { return reinterpret_cast<const uint32_t*>(elements); }
};

inline int64_t blocks_of(const Matrix& matrix) { return ceil_div(matrix.depth, kBlock); }

/// Copies the elements and scales of a part of `matrix` to the start of `to`. `blocks` begins at an
/// even one.
void pack_panels(Isa isa, const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to);

/// The part of that which concerns the scales.
void pack_scales(Isa isa, const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to);

}  // namespace nibblas
