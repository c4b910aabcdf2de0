// Short inner axes, such as 3 channels, repeat one pattern every few bytes of output.
//
// A cell is the output's short innermost axes, and the axis after them repeats it. One or more
// cells make a period. Each 16-byte chunk of a period is the OR of a few 16-byte windows of the
// input, each put through a byte shuffle.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "permute/axes.h"

namespace nibblas {

inline constexpr int kShuffleBytes = 16;
inline constexpr int kMaxCellBytes = 256;
inline constexpr int kMaxWindows = 8;

struct Window {
  /// Where each byte of the chunk is in this window. A set top bit means elsewhere.
  alignas(kShuffleBytes) std::array<uint8_t, kShuffleBytes> indices;
  /// From the period's first element.
  int64_t offset;
};

struct ShuffleTable {
  /// In one period.
  int64_t cells = 0;
  int64_t bytes = 0;
  int windows_per_chunk = 0;
  /// Chunk by chunk.
  std::vector<Window> windows;

  /// Where a chunk starts in the period. The last may overlap the one before it.
  int64_t chunk_start(int64_t chunk) const {
    return std::min(chunk * kShuffleBytes, bytes - kShuffleBytes);
  }
};

/// Returns how many axes make the cell, or -1 if shuffles do not suit this copy.
int build_shuffle_table(const StridedCopy& copy, ShuffleTable& table);

}  // namespace nibblas
