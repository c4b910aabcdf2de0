// A block transposes a square tile whose rows are 128 bytes on both sides, in 16-byte accesses.
//
// A cell is a 32-bit word of elements, or one 64-bit element. A thread reads 16 bytes from as many
// input rows as a cell has elements, and transposes each square of cells in registers. So only
// whole cells pass through shared memory, which holds the output's rows. There, vector v of a row
// stands at v ^ (the input vector that the row came from), which avoids all bank conflicts.
#pragma once

#include "cuda/kernels/gather.h"

namespace nibblas::cuda {

/// Up to 16 bytes at any alignment, followed by zeros.
NIBBLAS_DEVICE_RARE Words<4> read_edge(const uint8_t* from, int bytes) {
  Words<4> words{};
  NIBBLAS_UNROLLED
  for (int i = 0; i < 4; ++i, from += 4, bytes -= 4) {
    if (bytes >= 4 && is_aligned(from, 4)) {
      words[i] = read<uint32_t>(from);
      continue;
    }
    NIBBLAS_UNROLLED
    for (int at = 0; at < 4; ++at)
      words[i] |= at < bytes ? uint32_t{read<uint8_t>(from + at)} << 8 * at : 0;
  }
  return words;
}

NIBBLAS_DEVICE_RARE void write_edge(uint8_t* to, int bytes, Words<4> words) {
  NIBBLAS_UNROLLED
  for (int i = 0; i < 4; ++i, to += 4, bytes -= 4) {
    if (bytes >= 4 && is_aligned(to, 4)) {
      write(to, words[i]);
      continue;
    }
    NIBBLAS_UNROLLED
    for (int at = 0; at < 4; ++at) {
      if (at < bytes) write(to + at, static_cast<uint8_t>(words[i] >> 8 * at));
    }
  }
}

template <int kBits>
struct Transpose : KernelShape {
  static constexpr int kCellWords = kBits == 64 ? 2 : 1;
  static constexpr int kPerCell = 32 * kCellWords / kBits;
  static constexpr int kPerVector = 128 / kBits;
  static constexpr int kSide = 8 * kPerVector;
  static constexpr int kThreads = 8 * kSide / kPerCell;

  struct Shared {
    Words<4> rows[kSide][8];
  };

  /// The input is [height, width], and the output [width, height]. Pitches count bytes.
  int64_t height;
  int64_t width;
  int64_t from_pitch;
  int64_t to_pitch;
  CopyAxes matrices;
  const uint8_t* from;
  uint8_t* to;

  NIBBLAS_DEVICE void operator()(Thread thread, Shared& shared) const {
    int64_t tile = thread.block;
    const int64_t top = take_digit(tile, (height + kSide - 1) / kSide) * kSide;
    const int64_t left = take_digit(tile, (width + kSide - 1) / kSide) * kSide;
    const auto at = matrices.locate(tile);
    const int vector = thread.index % 8;
    const int group = thread.index / 8;

    Words<4> rows[kPerCell];
    read_rows(from + at.from, top + group * kPerCell, left + vector * kPerVector, rows);
    transpose_cells(rows);
    NIBBLAS_UNROLLED
    for (int word = 0; word < 4; ++word) {
      const int place = group * kCellWords + word % kCellWords;
      NIBBLAS_UNROLLED
      for (int i = 0; i < kPerCell; ++i) {
        const int row = vector * kPerVector + word / kCellWords * kPerCell + i;
        shared.rows[row][place / 4 ^ vector][place % 4] = rows[i][word];
      }
    }
    sync_block();

    const int64_t column = top + vector * kPerVector;
    const int bytes = bytes_for(height - column);
    NIBBLAS_UNROLLED
    for (int i = 0; i < kPerCell; ++i) {
      const int row = group + i * (kThreads / 8);
      if (left + row >= width || bytes == 0) break;
      uint8_t* target = to + at.to + (left + row) * to_pitch + column * kBits / 8;
      const Words<4> words = shared.rows[row][vector ^ row / kPerVector];
      bytes == 16 && is_aligned(target, 16) ? write(target, words)
                                            : write_edge(target, bytes, words);
    }
  }

 private:
  /// How much of a vector is inside a row that has this many more elements.
  static NIBBLAS_DEVICE int bytes_for(int64_t elements) {
    if (elements >= kPerVector) return 16;
    return elements > 0 ? (static_cast<int>(elements) * kBits + 7) / 8 : 0;
  }

  /// Rows past the last are zeros, which end an odd row of the output.
  NIBBLAS_DEVICE void read_rows(const uint8_t* matrix, int64_t row, int64_t column,
                                Words<4> (&rows)[kPerCell]) const {
    const int bytes = bytes_for(width - column);
    const int64_t offset = row * from_pitch + column * kBits / 8;
    if (bytes == 16 && row + kPerCell <= height && from_pitch % 16 == 0 && is_aligned(matrix, 16)) {
      NIBBLAS_UNROLLED
      for (int i = 0; i < kPerCell; ++i) rows[i] = read<Words<4>>(matrix + offset + i * from_pitch);
      return;
    }
    NIBBLAS_UNROLLED
    for (int i = 0; i < kPerCell; ++i) {
      rows[i] = row + i < height && bytes > 0 ? read_edge(matrix + offset + i * from_pitch, bytes)
                                              : Words<4>{};
    }
  }

  /// Exchanges the off-diagonal quarters of ever larger squares.
  template <int kStep = 1>
  static NIBBLAS_DEVICE void transpose_cells(Words<4> (&rows)[kPerCell]) {
    if constexpr (kStep < kPerCell) {
      constexpr int kShift = kStep * kBits;
      constexpr uint32_t kLow = ~0U / ((1U << kShift) + 1);
      NIBBLAS_UNROLLED
      for (int i = 0; i < kPerCell; ++i) {
        NIBBLAS_UNROLLED
        for (int word = 0; word < 4; ++word) {
          if ((i & kStep) != 0) continue;
          const uint32_t upper = rows[i][word];
          const uint32_t lower = rows[i | kStep][word];
          rows[i][word] = (upper & kLow) | (lower << kShift & ~kLow);
          rows[i | kStep][word] = (upper >> kShift & kLow) | (lower & ~kLow);
        }
      }
      transpose_cells<2 * kStep>(rows);
    }
  }
};

}  // namespace nibblas::cuda
