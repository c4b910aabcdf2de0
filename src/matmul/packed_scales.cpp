// The caller's scales to those of packed panels (packed.h). Padding rows repeat the last row's.

#include <algorithm>
#include <cstring>

#include "matmul/packed.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/packed_scales.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using RowOffsets = int64_t[kPanelRows];

/// For at least 4 scales that are neighbours in each row.
void transpose_scales(const uint8_t* from, const RowOffsets& rows, int64_t count, uint8_t* to) {
  const hn::Full128<uint8_t> d;
  if (count >= 16) {
    for (int64_t done = 0; done < count; done += 16) {
      const int64_t at = std::min(done, count - 16);
      transpose_tile<8>(d, from + at, rows, to + at * kPanelRows, kPanelRows);
    }
    return;
  }
  struct ShortTile {
    uint8_t lines[kPanelRows][16];
    uint8_t* to;
    int64_t count;

    HWY_INLINE auto row(int i) const { return hn::LoadU(decltype(d)(), lines[i]); }
    HWY_INLINE void put(int j, hn::Vec<decltype(d)> column) const {
      if (j < count) hn::StoreU(column, decltype(d)(), to + j * kPanelRows);
    }
  } tile;
  tile.to = to;
  tile.count = count;
  for (int row = 0; row < kPanelRows; ++row)
    copy_padded<16>(from + rows[row], tile.lines[row], count);
  transpose_blocks<8>(d, tile);
}

void gather_scale_bytes(const Matrix& matrix, const RowOffsets& rows, Range scales,
                        uint8_t* HWY_RESTRICT to) {
  const ScaleAxis axis = matrix.scale_map.blocks;
  if (axis.stride == axis.group && scales.size >= 4) {
    return transpose_scales(matrix.scales + scales.begin, rows, scales.size, to);
  }
  const bool side_by_side = matrix.scale_map.rows.stride == 1 && rows[15] == rows[0] + 15;
  for (int64_t index = scales.begin; index < scales.end(); ++index, to += kPanelRows) {
    const uint8_t* from = matrix.scales + axis.offset(index);
    if (side_by_side) {
      std::memcpy(to, from + rows[0], kPanelRows);
    } else {
      NIBBLAS_UNROLL
      for (int row = 0; row < kPanelRows; ++row) to[row] = from[rows[row]];
    }
  }
}

void gather_scale_words(const Matrix& matrix, const RowOffsets& rows, Range scales,
                        uint8_t* HWY_RESTRICT to) {
  const int64_t half = matrix.scale_half_stride;
  const bool side_by_side = matrix.scale_map.rows.stride == 4 && rows[15] == rows[0] + 60;
  for (int64_t index = scales.begin; index < scales.end(); ++index, to += kCacheLine) {
    const uint8_t* from = matrix.scales + matrix.scale_map.blocks.offset(index);
    if (half == 2 && side_by_side) {
      copy_exactly<kCacheLine>(from + rows[0], to);
    } else if (half == 2) {
      NIBBLAS_UNROLL
      for (int row = 0; row < kPanelRows; ++row) std::memcpy(to + 4 * row, from + rows[row], 4);
    } else {
      NIBBLAS_UNROLL
      for (int i = 0; i < 2 * kPanelRows; ++i)
        std::memcpy(to + 2 * i, from + rows[i / 2] + i % 2 * half, 2);
    }
  }
}

void pack_scales(const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  const int length = matrix.format->block_size;
  const int64_t first = blocks.begin * kBlock / length;
  const Range scales{first,
                     ceil_div(std::min(blocks.end() * kBlock, matrix.depth), length) - first};
  const ScaleAxis axis = matrix.scale_map.rows;
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    const Range lines = rows.piece(panel, kPanelRows);
    const int64_t top = matrix.first_scale_row + lines.begin;
    RowOffsets offsets;
    if (axis.group == 1 && lines.size == kPanelRows) {
      NIBBLAS_UNROLL
      for (int row = 0; row < kPanelRows; ++row) offsets[row] = (top + row) * axis.stride;
    } else {
      for (int64_t row = 0; row < kPanelRows; ++row)
        offsets[row] = axis.offset(top + std::min(row, lines.size - 1));
    }
    uint8_t* out = to.from(panel, 0).scales;
    (length > kBlock ? gather_scale_words : gather_scale_bytes)(matrix, offsets, scales, out);
    if (scales.size * length < blocks.size * kBlock)
      std::memset(out + scales.size * kPanelRows, 0, kPanelRows);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void pack_scales(Isa isa, const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  NIBBLAS_DISPATCH(isa, pack_scales)(matrix, rows, blocks, to);
}

}  // namespace nibblas
#endif
