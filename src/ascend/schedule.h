#pragma once

#include <vector>

#include "core/integer.h"
#include "nibblas/ascend_model.h"

namespace nibblas::ascend {

/// One base tile of the output. Its panels are the rows of A and the columns of B that it reads,
/// through all of K.
struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t a_panel;
  int64_t b_panel;
  /// A piece of a split tile reads only part of each.
  int64_t a_panel_rows = rows;
  int64_t b_panel_rows = columns;
  /// False where the panel is still in L1, or comes from the chip.
  bool copies_a = true;
  bool copies_b = true;
};

/// Each busy core's tiles, in order. The tiles of one index make a wave.
using Schedule = std::vector<std::vector<Tile>>;

int64_t core_count(const Kernel& kernel);
Swizzle swizzle_of(const Problem& p, const CubeTiling& t);

/// Throws ValueError unless the kernel's groups, if any, suit its problem and tiling.
void check_groups(const Kernel& kernel);

/// The base tiles along M, in all groups.
int64_t tile_rows(const Kernel& kernel);

/// Whether a legal kernel is within kMaxTiles and kMaxStepsPerCore.
bool can_simulate(const Kernel& kernel);

Schedule make_schedule(const Kernel& kernel);

}  // namespace nibblas::ascend
