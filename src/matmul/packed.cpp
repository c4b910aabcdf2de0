// Checkpoint bytes to packed panels (packed.h).
//
// A row that runs along k already has 8 codes in each 32-bit word, so packing it is a transpose of
// words. When rows lie side by side instead, 8 lines of the source are transposed nibble by nibble.

#include "matmul/packed.h"

#include <algorithm>
#include <cstring>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/packed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using Words = hn::ScalableTag<uint32_t>;
using Bytes = hn::ScalableTag<uint8_t>;
constexpr int kWords = hn::MaxLanes(Words());
constexpr int kBytes = hn::MaxLanes(Bytes());
constexpr int kBlockBytes = kBlock / 2;

/// Copies the first `codes` codes of each of `lines` lines, and fills the rest of `to` with zeros.
template <int kLines, int kLineBytes>
void copy_edge(const uint8_t* from, int64_t pitch, int64_t lines, int64_t codes,
               uint8_t (&to)[kLines][kLineBytes]) {
  std::memset(to, 0, sizeof to);
  for (int64_t line = 0; line < lines; ++line) {
    std::memcpy(to[line], from + line * pitch, codes / 2);
    if (codes % 2 != 0) to[line][codes / 2] = from[line * pitch + codes / 2] & 0xF;
  }
}

HWY_INLINE void pack_k_inner_block(const uint8_t* from, int64_t pitch, uint8_t* to) {
  const Words d;
  NIBBLAS_UNROLL
  for (int row = 0; row < kPanelRows; row += kWords) {
    hn::Vec<Words> v[4];
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = load_blocks(d, from + (row + i) * pitch, 4 * pitch);
    zip(d, v);
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) {
      hn::Store(v[i], d, reinterpret_cast<uint32_t*>(to) + i * kPanelRows + row);
    }
  }
}

void pack_k_inner(const BlockMatrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  const int64_t pitch = matrix.pitch;
  const int64_t whole_blocks = std::min(blocks.end(), matrix.depth / kBlock);
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    const Range lines = rows.piece(panel, kPanelRows);
    const uint8_t* from = matrix.codes + lines.begin * pitch;
    uint8_t* out = to.from(panel, 0).codes;
    int64_t block = blocks.begin;
    for (; lines.size == kPanelRows && block < whole_blocks; ++block, out += kPackedBlockBytes) {
      pack_k_inner_block(from + block * kBlockBytes, pitch, out);
    }
    for (; block < blocks.end(); ++block, out += kPackedBlockBytes) {
      uint8_t edge[kPanelRows][kBlockBytes];
      const int64_t codes = Range{0, matrix.depth}.piece(block, kBlock).size;
      copy_edge(from + block * kBlockBytes, pitch, lines.size, codes, edge);
      pack_k_inner_block(edge[0], kBlockBytes, out);
    }
  }
}

/// Packs 8 values of k for one vector of rows, into one line of each of up to `panels` panels.
HWY_INLINE void pack_k_outer_line(const uint8_t* from, int64_t pitch, uint8_t* to,
                                  int64_t panel_bytes, int64_t panels) {
  const Bytes d;
  hn::Vec<Bytes> v[8];
  NIBBLAS_UNROLL
  for (int i = 0; i < 4; ++i) {
    v[i] = hn::LoadU(d, from + 2 * i * pitch);
    v[4 + i] = hn::LoadU(d, from + (2 * i + 1) * pitch);
    transpose_nibbles(d, v[i], v[4 + i]);
  }
  zip(d, v);
  // Block j of v[i] now holds the words of rows 32j + 4i to 32j + 4i + 3.
  NIBBLAS_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int panel = i / 4;
    if (panel == panels) break;
    store_blocks(v[i], d, to + panel * panel_bytes + i % 4 * 16, 2 * panel_bytes,
                 (panels - panel + 1) / 2);
  }
}

void pack_k_outer(const BlockMatrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  constexpr int kRows = 2 * kBytes;
  const int64_t pitch = matrix.pitch;
  const int64_t panel_bytes = to.blocks * kPackedBlockBytes;
  for (int64_t line = 0; line < 4 * blocks.size; ++line) {
    const int64_t k = blocks.begin * kBlock + 8 * line;
    const int64_t depth = std::clamp<int64_t>(matrix.depth - k, 0, 8);
    for (int64_t done = 0; done < rows.size; done += kRows) {
      const int64_t readable = std::min<int64_t>(matrix.rows - rows.begin - done, kRows);
      const int64_t panels = ceil_div(rows.size - done, kPanelRows);
      const uint8_t* from = matrix.codes + (depth > 0 ? k * pitch : 0) + (rows.begin + done) / 2;
      uint8_t* out = to.from(done / kPanelRows, 0).codes + line * kCacheLine;
      if (depth == 8 && readable == kRows) {
        pack_k_outer_line(from, pitch, out, panel_bytes, panels);
      } else {
        uint8_t edge[8][kBytes];
        copy_edge(from, pitch, depth, readable, edge);
        pack_k_outer_line(edge[0], kBytes, out, panel_bytes, panels);
      }
    }
  }
}

void gather_scales(const BlockMatrix& matrix, Range rows, Range blocks, uint8_t* HWY_RESTRICT to) {
  const ScaleMap map = matrix.scale_map;
  int64_t row_offsets[kPanelRows];
  for (int row = 0; row < kPanelRows; ++row) {
    row_offsets[row] = map.rows.offset(std::min(rows.begin + row, rows.end() - 1));
  }
  for (int64_t block = blocks.begin; block < blocks.end(); ++block, to += kPanelRows) {
    const uint8_t* from = matrix.scales + map.blocks.offset(block);
    NIBBLAS_UNROLL
    for (int row = 0; row < kPanelRows; ++row) to[row] = from[row_offsets[row]];
  }
}

void mark_zero_and_nan_blocks(const PackedPanels& panel, int64_t blocks) {
  const Words d;
  const hn::Rebind<uint8_t, Words> d8;
  for (int64_t index = 0; index < blocks * kPanelRows; index += kWords) {
    auto* words =
        reinterpret_cast<uint32_t*>(panel.from(0, index / kPanelRows).codes) + index % kPanelRows;
    const auto line = [&](int i) HWY_ATTR { return hn::Load(d, words + i * kPanelRows); };
    const auto bits = hn::Or(hn::Or(line(0), line(1)), hn::Or(line(2), line(3)));
    const auto scales = hn::PromoteTo(d, hn::LoadU(d8, panel.scales + index));
    const auto is_nan = hn::Eq(scales, hn::Set(d, kE8M0NaN));
    const auto is_void = hn::Or(is_nan, hn::Eq(hn::And(bits, hn::Set(d, 0x77777777)), hn::Zero(d)));
    if (hn::AllFalse(d, is_void)) continue;

    const auto marker = hn::IfThenElseZero(is_nan, hn::Set(d, 0x88888888));
    for (int i = 0; i < 4; ++i) {
      hn::Store(hn::IfThenElse(is_void, marker, line(i)), d, words + i * kPanelRows);
    }
    hn::StoreU(hn::U8FromU32(hn::IfThenElse(is_void, hn::Set(d, kNoScale), scales)), d8,
               panel.scales + index);
  }
}

void pack_panels(const BlockMatrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  (matrix.k_inner ? pack_k_inner : pack_k_outer)(matrix, rows, blocks, to);
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    gather_scales(matrix, rows.piece(panel, kPanelRows), blocks, to.from(panel, 0).scales);
    mark_zero_and_nan_blocks(to.from(panel, 0), blocks.size);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void pack_panels(Isa isa, const BlockMatrix& matrix, Range rows, Range blocks,
                 const PackedPanels& to) {
  NIBBLAS_DISPATCH(isa, pack_panels)(matrix, rows, blocks, to);
}

}  // namespace nibblas
#endif
