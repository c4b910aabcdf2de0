// Short inner axes, such as 3 channels, repeat one pattern every few bytes of output.
//
// A cell is the output's short innermost axes, and the axis after them repeats it. One or more
// cells make a period. Each 16-byte chunk of a period is the OR of a few 16-byte windows of the
// input, each put through a byte shuffle. For 4-bit elements that is done twice, to fetch the bytes
// that hold the chunk's low nibbles and its high ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "permute/axes.h"

namespace nibblas {

inline constexpr int kShuffleBytes = 16;
inline constexpr int kMaxCellBytes = 256;
inline constexpr int kMaxWindows = 8;

struct Window {
  using Bytes = std::array<uint8_t, kShuffleBytes>;

  /// Where each byte of the chunk is in this window, or each low and each high nibble. A set top
  /// bit means elsewhere.
  alignas(kShuffleBytes) Bytes indices[2];
  /// Marks the chunk's nibbles that are high ones in this window.
  Bytes from_high;
  /// From the period's first element.
  int64_t offset;
};

struct Windows {
  int per_chunk = 0;
  /// Chunk by chunk.
  std::vector<Window> all;
};

struct ShuffleTable {
  /// In one period.
  int64_t cells = 0;
  int64_t bytes = 0;
  /// For a period that starts on a byte of the input, and for one that starts inside a byte.
  Windows windows[2];

  /// Where a chunk starts in the period. The last may overlap the one before it.
  int64_t chunk_start(int64_t chunk) const {
    return std::min(chunk * kShuffleBytes, bytes - kShuffleBytes);
  }
};

/// Returns how many axes make the cell, or -1 if shuffles do not suit this copy, as when
/// the axis after the cell holds fewer than `least_periods`.
int build_shuffle_table(const StridedCopy& copy, int64_t least_periods, ShuffleTable& table);

}  // namespace nibblas
