// Transposes a strip: many rows, of at most one cache line each.
//
//   element (i, j) moves from  from + row_offsets[i] + j * size  to  to + j * pitch + i * size
//
// It needs 16 bytes each way. Past that, a ragged edge is met by a register tile that overlaps the
// one before it, so nothing outside the strip is read or written.

#if defined(NIBBLAS_PERMUTE_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_STRIP_INL_H
#undef NIBBLAS_PERMUTE_STRIP_INL_H
#else
#define NIBBLAS_PERMUTE_STRIP_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "permute/traffic-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

struct Strip {
  const uint8_t* from;
  int64_t bytes;
  const int64_t* row_offsets;
  int64_t rows;
  uint8_t* to;
  int64_t pitch;
};

/// Brings rows that will soon be needed from the level 2 cache to level 1.
template <int kRows>
HWY_INLINE void prefetch_rows(const Strip& strip, int64_t row) {
  if (row + kRows > strip.rows) return;
  NIBBLAS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    __builtin_prefetch(strip.from + strip.bytes - 1 + strip.row_offsets[row + i]);
  }
}

template <int kRows>
HWY_INLINE void copy_lines(const Strip& strip, int64_t row, uint8_t* lines) {
  NIBBLAS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    copy_exactly<kCacheLine>(strip.from + strip.row_offsets[row + i], lines + i * kCacheLine);
  }
}

/// `traffic` is null for a tensor that lies in cache.
template <int kBits, class D = hn::ScalableTag<uint8_t>>
void transpose_strip(const Strip& arguments, Traffic* traffic) {
  constexpr int kWidth = kVectorBytes<D>;
  constexpr int kRows = kTileRows<kBits>;
  constexpr int kRowsAhead = 32;
  if constexpr (kWidth > 16) {
    if (arguments.bytes < kWidth) return transpose_strip<kBits, hn::Half<D>>(arguments, traffic);
  }
  const Strip strip = arguments;  // which the stores cannot alias
  // At a pitch that is a power of two, this many rows evict each other from one cache set before
  // a second vector can be read from them. So each is read once, into `lines`.
  const bool copies_lines =
      kRows >= 16 && kWidth < kCacheLine && traffic != nullptr && strip.bytes == kCacheLine;
  alignas(kCacheLine) uint8_t lines[kRows * kCacheLine];
  int64_t line_offsets[kRows];
  for (int i = 0; copies_lines && i < kRows; ++i) line_offsets[i] = i * kCacheLine;

  int64_t staged = 0;
  for (int64_t next_row = 0; next_row < strip.rows; next_row += kRows) {
    const int64_t row = std::min(next_row, strip.rows - kRows);
    if (traffic != nullptr) prefetch_rows<kRows>(strip, row + kRowsAhead);
    if (copies_lines) copy_lines<kRows>(strip, row, lines);
    const uint8_t* from = copies_lines ? lines : strip.from;
    const int64_t* offsets = copies_lines ? line_offsets : strip.row_offsets + row;
    for (int64_t next_byte = 0; next_byte < strip.bytes; next_byte += kWidth) {
      const int64_t byte = std::min(next_byte, strip.bytes - kWidth);
      uint8_t* to = strip.to + byte * 8 / kBits * strip.pitch + (row * kBits >> 3);
      transpose_tile<kBits>(D(), from + byte, offsets, to, strip.pitch);
      staged += kRows * kWidth;
      if (staged < kDoseBytes || traffic == nullptr) continue;
      traffic->advance(staged / kCacheLine);
      staged = 0;
    }
  }
}

using StripTransposer = void (*)(const Strip&, Traffic*);

inline StripTransposer strip_transposer(int64_t bits) {
  switch (bits) {
    case 4: return transpose_strip<4>;
    case 8: return transpose_strip<8>;
    case 16: return transpose_strip<16>;
    case 32: return transpose_strip<32>;
    default: return transpose_strip<64>;
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
