// The sizes of tiles.
#pragma once

#include <algorithm>

#include "permute/plan.h"

namespace nibblas {

/// Limits of a tile, which size its tables and its staging buffer.
inline constexpr int kMaxTileSide = 1280;
inline constexpr int kStagingBytes = 24 << 10;

/// The most rows that are transposed at once.
inline constexpr int kTallestBlock = 64;

/// Memory reads this many rows side by side faster than it reads one, or sixteen.
inline constexpr int kSweepRows = 8;

/// The bytes in a row of a buffered strip. About 16 columns are few enough to stage in level 1.
constexpr int slot_width(int bits) { return std::clamp(2 * bits, 16, 64); }

/// Cuts the groups of a plan into tiles, strips and batches.
void plan_tiles(PermuteStrategy strategy, MovePlan& plan);

/// The most rows that a tile of this plan reads.
int64_t most_rows(const MovePlan& plan);

}  // namespace nibblas
