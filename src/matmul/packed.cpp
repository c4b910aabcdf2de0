// The caller's bytes to packed panels (packed.h).
//
// A row that runs along k already has its elements in 32-bit words, so packing it is a transpose of
// words. When rows lie side by side instead, the source lines that make one word are interleaved.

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

/// The same elements with rows and depth exchanged.
Matrix flipped(Matrix matrix) {
  std::swap(matrix.rows, matrix.depth);
  std::swap(matrix.row_stride, matrix.k_stride);
  return matrix;
}

/// Whether the elements of each row from k on are neighbours that start on a byte.
bool is_bytewise(const Matrix& matrix, int64_t k) {
  return matrix.k_stride == 1 &&
         (matrix.bits > 4 || ((matrix.offset(0, k) | matrix.row_stride) & 1) == 0);
}

/// Copies the elements from (row, k) on, of `rows` rows, as far as they exist and fit. The rest of
/// `to` becomes zero.
template <int kRows, int kRowBytes>
void copy_edge(const Matrix& matrix, Range rows, int64_t k, uint8_t (&to)[kRows][kRowBytes]) {
  std::memset(to, 0, sizeof to);
  const int bits = matrix.bits;
  const int64_t count = std::clamp<int64_t>(matrix.depth - k, 0, 8 * kRowBytes / bits);
  const int64_t bytes = is_bytewise(matrix, k) ? count * bits / 8 : 0;
  for (int64_t row = 0; row < rows.size && count > 0; ++row) {
    if (bytes == kRowBytes) {
      std::memcpy(to[row], matrix.address(rows.begin + row, k), kRowBytes);
      continue;
    }
    std::memcpy(to[row], matrix.address(rows.begin + row, k), bytes);
    for (int64_t i = bytes * 8 / bits; i < count; ++i) {
      uint8_t* word = to[row] + i * bits / 32 * 4;
      store(word, load<uint32_t>(word) | matrix.element(rows.begin + row, k + i) << i * bits % 32);
    }
  }
}

/// kSteps times 16 bytes of each of 16 rows become four lines each. A cache line of a row is used
/// up at once, since rows a power of two apart push each other out of level 1.
template <int kSteps, bool kHalves>
HWY_INLINE void transpose_words(const uint8_t* from, int64_t pitch, uint8_t* to) {
  HWY_ALIGN static constexpr uint8_t kPaired[] = {0, 1, 8,  9,  2, 3, 10, 11,
                                                  4, 5, 12, 13, 6, 7, 14, 15};
  const Words d;
  for (int row = 0; row < kPanelRows; row += kWords) {
    NIBBLAS_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      hn::Vec<Words> v[4];
      NIBBLAS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const auto bytes = load_blocks(Bytes(), from + (row + i) * pitch + 16 * step, 4 * pitch);
        v[i] = hn::BitCast(
            d, kHalves ? hn::TableLookupBytes(bytes, hn::LoadDup128(Bytes(), kPaired)) : bytes);
      }
      zip(d, v);
      NIBBLAS_UNROLL
      for (int i = 0; i < 4; ++i) {
        hn::Store(v[i], d, reinterpret_cast<uint32_t*>(to) + (4 * step + i) * kPanelRows + row);
      }
    }
  }
}

template <bool kHalves>
void pack_k_inner(const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  const int64_t step = 128 / matrix.bits;
  const int64_t first = blocks.begin * kBlock;
  const int64_t end = blocks.end() * kBlock;
  const int64_t whole_end = is_bytewise(matrix, first) ? std::min(end, matrix.depth) : 0;
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    const Range lines = rows.piece(panel, kPanelRows);
    const int64_t pitch = lines.size > 1 ? matrix.row_stride * matrix.bits / 8 : 0;
    const uint8_t* from = matrix.address(lines.begin, first);
    uint8_t* out = to.from(panel, 0).elements;
    int64_t k = first;
    const int64_t whole = lines.size == kPanelRows || lines.size == 1 ? whole_end : 0;
    for (; k + 4 * step <= whole; k += 4 * step, from += kCacheLine, out += 16 * kCacheLine) {
      transpose_words<4, kHalves>(from, pitch, out);
    }
    for (; k + step <= whole; k += step, from += 16, out += 4 * kCacheLine) {
      transpose_words<1, kHalves>(from, pitch, out);
    }
    for (; k < std::min(end, matrix.depth); k += step, out += 4 * kCacheLine) {
      uint8_t edge[kPanelRows][16];
      copy_edge(matrix, lines, k, edge);
      transpose_words<1, kHalves>(edge[0], 16, out);
    }
    std::memset(out, 0, (end - k) / step * 4 * kCacheLine);
  }
}

/// Packs 8 values of k for one vector of rows, into one line of each of up to `panels` panels.
HWY_INLINE void interleave_nibbles(const uint8_t* from, int64_t pitch, uint8_t* to,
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

/// The same for one panel of wider elements, whose 8 values of k make several lines.
template <int kBits>
HWY_INLINE void interleave(const uint8_t* from, int64_t pitch, uint8_t* to) {
  constexpr int kSources = 32 / kBits;
  const int64_t line_pitch = kBits == 8 ? 4 * pitch : pitch;
  const int64_t source_pitch = kBits == 8 ? pitch : 4 * pitch;
  const hn::CappedTag<hwy::UnsignedFromSize<kBits / 8>, kPanelRows> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  NIBBLAS_UNROLL
  for (size_t at = 0; at < kPanelRows * 8 / kSources; at += hn::MaxLanes(d)) {
    const uint8_t* first = from + at / kPanelRows * line_pitch + at % kPanelRows * kBits / 8;
    if constexpr (kSources == 1) {
      hn::Store(hn::LoadU(d8, first), d8, to + 4 * at);
    } else {
      hn::Vec<decltype(d)> v[kSources];
      NIBBLAS_UNROLL
      for (int i = 0; i < kSources; ++i)
        v[i] = hn::BitCast(d, hn::LoadU(d8, first + i * source_pitch));
      zip(d, v);
      NIBBLAS_UNROLL
      for (int i = 0; i < kSources; ++i) store_blocks(v[i], d, to + 4 * at + 16 * i, 16 * kSources);
    }
  }
}

/// It fetches ahead itself, 8 source lines at a time. A whole slab of lines that lie a power of two
/// apart would not stay in level 2.
template <int kBits>
void pack_k_outer(const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  constexpr int kRows = kBits == 4 ? 2 * kBytes : kPanelRows;
  constexpr int kRowBytes = kRows * kBits / 8;
  constexpr int kGroupBytes = kBits / 4 * kCacheLine;
  const Matrix across = flipped(matrix);
  const int64_t whole_rows = is_bytewise(across, rows.begin) ? matrix.rows - rows.begin : 0;
  const int64_t pitch = across.row_stride * kBits / 8;
  const int64_t panel_bytes = to.blocks * to.block_bytes;
  const auto pack = [&](const uint8_t* from, int64_t stride, int64_t done, uint8_t* out) HWY_ATTR {
    out += done / kPanelRows * panel_bytes;
    if constexpr (kBits == 4) {
      interleave_nibbles(from, stride, out, panel_bytes, ceil_div(rows.size - done, kPanelRows));
    } else {
      interleave<kBits>(from, stride, out);
    }
  };
  for (int64_t group = 0; group < 4 * blocks.size; ++group) {
    const int64_t k = blocks.begin * kBlock + 8 * group;
    const Range depth{k, std::clamp<int64_t>(matrix.depth - k, 0, 8)};
    const uint8_t* from = across.address(depth.size > 0 ? k : 0, rows.begin);
    uint8_t* out = to.elements + group * kGroupBytes;
    int64_t done = 0;
    for (; depth.size == 8 && done < rows.size && done + kRows <= whole_rows;
         done += kRows, from += kRowBytes) {
      if (done * kBits / 8 % kCacheLine == 0) {
        NIBBLAS_UNROLL
        for (int i = 16; i < 24; ++i)
          prefetch_address(reinterpret_cast<uintptr_t>(from) + i * pitch);
      }
      pack(from, pitch, done, out);
    }
    for (; done < rows.size; done += kRows) {
      uint8_t edge[8][kRowBytes];
      copy_edge(across, depth, rows.begin + done, edge);
      pack(edge[0], kRowBytes, done, out);
    }
  }
}

void gather_scale_bytes(const Matrix& matrix, const int64_t (&rows)[kPanelRows], Range scales,
                        uint8_t* HWY_RESTRICT to) {
  const ScaleAxis axis = matrix.scale_map.blocks;
  if (axis.stride == axis.group && scales.size >= 16) {
    for (int64_t done = 0; done < scales.size; done += 16) {
      const int64_t at = std::min(done, scales.size - 16);
      transpose_tile<8>(hn::Full128<uint8_t>(), matrix.scales + scales.begin + at, rows,
                        to + at * kPanelRows, kPanelRows);
    }
    return;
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

void gather_scale_words(const Matrix& matrix, const int64_t (&rows)[kPanelRows], Range scales,
                        uint8_t* HWY_RESTRICT to) {
  const int64_t half = matrix.scale_half_stride;
  for (int64_t index = scales.begin; index < scales.end(); ++index) {
    const uint8_t* from = matrix.scales + matrix.scale_map.blocks.offset(index);
    NIBBLAS_UNROLL
    for (int row = 0; row < kPanelRows; ++row, to += 4) {
      store(to, load<uint16_t>(from + rows[row]) | uint32_t{load<uint16_t>(from + rows[row] + half)}
                                                       << 16);
    }
  }
}

/// Padding rows repeat the last row's scales.
void pack_scales(const Matrix& matrix, Range rows, Range blocks, uint8_t* to) {
  int64_t offsets[kPanelRows];
  for (int row = 0; row < kPanelRows; ++row) {
    offsets[row] = matrix.scale_row_offset(std::min(rows.begin + row, rows.end() - 1));
  }
  const int length = matrix.format->block_size;
  const int64_t first = blocks.begin * kBlock / length;
  const Range scales{first,
                     ceil_div(std::min(blocks.end() * kBlock, matrix.depth), length) - first};
  if (length > kBlock) return gather_scale_words(matrix, offsets, scales, to);
  gather_scale_bytes(matrix, offsets, scales, to);
  if (scales.size * length < blocks.size * kBlock) {
    std::memset(to + scales.size * kPanelRows, 0, kPanelRows);
  }
}

void pack_panels(const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  const auto pack = !matrix.is_k_outer()
                        ? (matrix.bits == 16 ? pack_k_inner<true> : pack_k_inner<false>)
                    : matrix.bits == 4  ? pack_k_outer<4>
                    : matrix.bits == 8  ? pack_k_outer<8>
                    : matrix.bits == 16 ? pack_k_outer<16>
                                        : pack_k_outer<32>;
  pack(matrix, rows, blocks, to);
  for (int64_t panel = 0; matrix.format != nullptr && panel * kPanelRows < rows.size; ++panel) {
    pack_scales(matrix, rows.piece(panel, kPanelRows), blocks, to.from(panel, 0).scales);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void pack_panels(Isa isa, const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  NIBBLAS_DISPATCH(isa, pack_panels)(matrix, rows, blocks, to);
}

}  // namespace nibblas
#endif
