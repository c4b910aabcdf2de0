// The caller's elements to packed panels (packed.h).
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

#include "simd/copy-inl.h"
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

template <int kRowBytes>
HWY_INLINE void copy_row(const uint8_t* from, uint8_t* to, int64_t bytes) {
  bytes == kRowBytes ? copy_exactly<kRowBytes>(from, to) : copy_padded<kRowBytes>(from, to, bytes);
}

/// For nibbles that are neighbours but start in the middle of a byte.
template <int kRowBytes>
HWY_INLINE void copy_shifted_row(const uint8_t* from, uint8_t* to, int64_t count) {
  uint8_t low[kRowBytes];
  uint8_t high[kRowBytes];
  copy_row<kRowBytes>(from, low, (count + 1) / 2);
  copy_row<kRowBytes>(from + 1, high, count / 2);
  for (int i = 0; i < kRowBytes; ++i) to[i] = low[i] >> 4 | high[i] << 4;
}

/// For elements that are not neighbours.
void gather_row(const Matrix& matrix, int64_t row, Range depth, uint8_t* to) {
  for (int64_t i = 0, bit = 0; i < depth.size; ++i, bit += matrix.bits) {
    uint8_t* word = to + bit / 32 * 4;
    store(word, load<uint32_t>(word) | matrix.element(row, depth.begin + i) << bit % 32);
  }
}

/// Copies the elements of `rows` in `depth`, which fit, to the first rows of `to`, with zeros after
/// them.
template <int kRowBytes>
HWY_INLINE void copy_edge(const Matrix& matrix, Range rows, Range depth, uint8_t (*to)[kRowBytes]) {
  if (matrix.k_stride != 1) {
    std::memset(to, 0, rows.size * kRowBytes);
    for (int64_t row = 0; row < rows.size; ++row)
      gather_row(matrix, rows.begin + row, depth, to[row]);
    return;
  }
  const int64_t bits = depth.size * matrix.bits;
  const int64_t pitch = matrix.row_stride * matrix.bits;
  const uint8_t* const elements = matrix.elements;
  int64_t at = matrix.offset(rows.begin, depth.begin) * matrix.bits;
  for (int64_t row = 0; row < rows.size; ++row, at += pitch) {
    if ((at & 7) != 0) {
      copy_shifted_row<kRowBytes>(elements + (at >> 3), to[row], depth.size);
    } else {
      copy_row<kRowBytes>(elements + (at >> 3), to[row], (bits + 7) >> 3);
      if ((bits & 7) != 0) to[row][bits >> 3 & (kRowBytes - 1)] &= 0xF;
    }
  }
}

void clear_lines(uint8_t* to, int64_t lines) {
  for (int64_t at = 0; at < lines * kCacheLine; at += kBytes) {
    hn::Store(hn::Zero(Bytes()), Bytes(), to + at);
    asm volatile("");  // or GCC calls memset, which is slower for so little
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
  const int64_t end = std::min(blocks.end() * kBlock, matrix.depth);
  const int64_t whole_end = is_bytewise(matrix, first) ? end : 0;
  alignas(kCacheLine) uint8_t edge[kPanelRows][kCacheLine];
  for (int64_t panel = 0; panel * kPanelRows < rows.size; ++panel) {
    const Range lines = rows.piece(panel, kPanelRows);
    const int64_t pitch = lines.size > 1 ? matrix.row_stride * matrix.bits / 8 : 0;
    const uint8_t* from = matrix.address(lines.begin, first);
    uint8_t* const start = to.from(panel, 0).elements;
    uint8_t* out = start;
    int64_t k = first;
    const int64_t whole = lines.size == kPanelRows || lines.size == 1 ? whole_end : 0;
    for (; k + 4 * step <= whole; k += 4 * step, from += kCacheLine, out += 16 * kCacheLine) {
      transpose_words<4, kHalves>(from, pitch, out);
    }
    for (; k + step <= whole; k += step, from += 16, out += 4 * kCacheLine) {
      transpose_words<1, kHalves>(from, pitch, out);
    }
    if (k < end && lines.size > 1)
      clear_lines(reinterpret_cast<uint8_t*>(edge + lines.size), kPanelRows - lines.size);
    while (k < end) {
      const Range depth{k, std::min(end - k, 4 * step)};
      copy_edge(matrix, lines, depth, edge);
      for (int at = 0; k < depth.end(); k += step, at += 16, out += 4 * kCacheLine) {
        transpose_words<1, kHalves>(edge[0] + at, lines.size > 1 ? kCacheLine : 0, out);
      }
    }
    clear_lines(out, blocks.size * matrix.bits - (out - start) / kCacheLine);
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
  const int64_t first = blocks.begin * kBlock;
  const int64_t groups = std::min(4 * blocks.size, ceil_div(matrix.depth - first, 8));
  alignas(kCacheLine) uint8_t edge[8][kRowBytes];
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t k = first + 8 * group;
    const Range depth{k, std::min<int64_t>(matrix.depth - k, 8)};
    const uint8_t* from = across.address(k, rows.begin);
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
    if (depth.size < 8) clear_lines(edge[0], sizeof edge / kCacheLine);
    for (; done < rows.size; done += kRows) {
      const int64_t row = rows.begin + done;
      copy_edge(across, depth, {row, std::min<int64_t>(matrix.rows - row, kRows)}, edge);
      pack(edge[0], kRowBytes, done, out);
    }
  }
  for (int64_t panel = 0; groups < 4 * blocks.size && panel * kPanelRows < rows.size; ++panel) {
    clear_lines(to.elements + panel * panel_bytes + groups * kGroupBytes,
                (4 * blocks.size - groups) * kBits / 4);
  }
}

void pack_elements(const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  const auto pack = !matrix.is_k_outer()
                        ? (matrix.bits == 16 ? pack_k_inner<true> : pack_k_inner<false>)
                    : matrix.bits == 4  ? pack_k_outer<4>
                    : matrix.bits == 8  ? pack_k_outer<8>
                    : matrix.bits == 16 ? pack_k_outer<16>
                                        : pack_k_outer<32>;
  pack(matrix, rows, blocks, to);
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void pack_panels(Isa isa, const Matrix& matrix, Range rows, Range blocks, const PackedPanels& to) {
  NIBBLAS_DISPATCH(isa, pack_elements)(matrix, rows, blocks, to);
  if (matrix.format != nullptr) pack_scales(isa, matrix, rows, blocks, to);
}

}  // namespace nibblas
#endif
