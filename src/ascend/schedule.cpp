// Which core takes which tile, and when.

#include "ascend/schedule.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/check.h"

namespace nibblas::ascend {
namespace {

int64_t tiles_across(const Side& side) {
  if (side.single == 0) return ceil_div(side.rows, side.base);
  return side.rows / side.single * ceil_div(side.single, side.base) +
         ceil_div(side.rows % side.single, side.base);
}

/// Halves the longer side of each tile for as long as there are cores to take the halves.
void split(std::vector<Tile>& wave, int64_t cores) {
  while (2 * std::ssize(wave) <= cores) {
    std::vector<Tile> halves;
    for (Tile tile : wave) {
      int64_t& longer = tile.rows >= tile.columns ? tile.rows : tile.columns;
      const int64_t whole = longer;
      if (whole <= 16) return;
      longer = round_up(ceil_div(whole, 2), 16);
      halves.push_back(tile);
      longer = whole - longer;
      halves.push_back(tile);
    }
    wave = halves;
  }
}

/// A group begins on the core after the one that took the last tile of the group before.
Schedule deal_round_robin(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  Schedule schedule(core_count(kernel));
  std::vector<Tile> wave;
  const auto deal_wave = [&] {
    for (size_t core = 0; core < wave.size(); ++core) schedule[core].push_back(wave[core]);
    wave.clear();
  };
  const Swizzle swizzle = swizzle_of(p, t);
  const int64_t columns = ceil_div(p.n, t.base_n);
  int64_t a_panels = 0;
  int64_t b_panels = 0;
  for (const int64_t size : groups.empty() ? std::span(&p.m, 1) : std::span(groups)) {
    const int64_t rows = ceil_div(size, t.base_m);
    for (int64_t index = 0; index < rows * columns; ++index) {
      const auto [i, j] = swizzle.locate(index, rows, columns);
      wave.push_back({Range{0, size}.piece(i, t.base_m).size, Range{0, p.n}.piece(j, t.base_n).size,
                      a_panels + i, b_panels + j});
      if (wave.size() == schedule.size()) deal_wave();
    }
    a_panels += rows;
    b_panels += size > 0 ? columns : 0;
  }
  if (t.split_tail && !wave.empty()) split(wave, std::ssize(schedule));
  deal_wave();
  return schedule;
}

/// The inner axis is walked once for each group of stepN (or stepM) tiles of the outer one.
void walk_block(const Problem& p, const CubeTiling& t, int64_t block_row, int64_t block_column,
                std::vector<Tile>& tiles) {
  const Range rows = Range{0, p.m}.piece(block_row, t.single_m);
  const Range columns = Range{0, p.n}.piece(block_column, t.single_n);
  const bool m_is_inner = t.iterate_order == 0;
  const int64_t down = ceil_div(rows.size, t.base_m);
  const int64_t across = ceil_div(columns.size, t.base_n);
  const int64_t outers = m_is_inner ? across : down;
  const int64_t group = m_is_inner ? t.step_n : t.step_m;
  for (int64_t first = 0; first < outers; first += group) {
    for (int64_t inner = 0; inner < (m_is_inner ? down : across); ++inner) {
      for (int64_t outer = first; outer < std::min(first + group, outers); ++outer) {
        const int64_t i = m_is_inner ? inner : outer;
        const int64_t j = m_is_inner ? outer : inner;
        tiles.push_back({rows.piece(i, t.base_m).size, columns.piece(j, t.base_n).size,
                         block_row * ceil_div(t.single_m, t.base_m) + i,
                         block_column * ceil_div(t.single_n, t.base_n) + j});
      }
    }
  }
}

/// Each pass takes a band of M, and consecutive cores go down it.
Schedule deal_blocks(const Problem& p, const CubeTiling& t, int64_t cores) {
  const int64_t rows = ceil_div(p.m, t.single_m);
  const int64_t columns = ceil_div(p.n, t.single_n);
  const int64_t band = ceil_div(rows, t.passes);
  const int64_t used = std::min(cores, ceil_div(rows * columns, t.passes));
  Schedule schedule(used);
  int64_t block = 0;
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = first; i < std::min(first + band, rows); ++i) {
        walk_block(p, t, i, j, schedule[block++ % used]);
      }
    }
  }
  return schedule;
}

/// The Matmul API does not copy again a panel that L1 still holds whole. Kernels that deal tiles
/// round-robin start each one afresh.
void skip_held_panels(const Kernel& kernel, const Side& side, int64_t Tile::* panel,
                      bool Tile::* copies, std::vector<Tile>& tiles) {
  const int64_t room =
      side.single == 0 ? 0 : side.step * side.stages() / ceil_div(kernel.problem.k, side.chunk_k);
  if (room == 0 && !side.is_on_chip) return;
  std::deque<int64_t> held;
  for (Tile& tile : tiles) {
    tile.*copies = !side.is_on_chip && std::ranges::count(held, tile.*panel) == 0;
    if (tile.*copies) held.push_back(tile.*panel);
    if (std::ssize(held) > room) held.pop_front();
  }
}

}  // namespace

int64_t core_count(const Kernel& kernel) {
  return kernel.tiling.cores > 0 ? kernel.tiling.cores : kernel.chip.cube_cores;
}

Swizzle swizzle_of(const Problem& p, const CubeTiling& t) {
  return t.swizzle.width > 0 ? t.swizzle : Swizzle{3, p.m > p.n ? 0 : 1};
}

void check_groups(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  if (groups.empty()) return;
  if (std::ssize(groups) > kMaxGroups)
    fail("the model takes at most {} groups, not {}", kMaxGroups, groups.size());
  for (const int64_t size : groups) {
    if (size < 0 || size > p.m) fail("a group has {} rows, and must have 0 to {}", size, p.m);
  }
  if (const int64_t rows = std::reduce(groups.begin(), groups.end()); rows != p.m)
    fail("the groups have {} rows in all, and M is {}", rows, p.m);
  if (t.single_m != 0) fail("groups are dealt round-robin, so they take no single-core block");
  if (p.trans_a || p.nz_a) fail("groups cut A along M, so it must be ND and not transposed");
}

int64_t tile_rows(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  if (groups.empty()) return tiles_across(side_a(p, t));
  int64_t count = 0;
  for (const int64_t size : groups) count += ceil_div(size, t.base_m);
  return count;
}

bool can_simulate(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  const int64_t tiles = tile_rows(kernel) * tiles_across(side_b(p, t));
  if (tiles > kMaxTiles) return false;
  const int64_t most =
      t.single_m == 0 ? ceil_div(tiles, core_count(kernel))
                      : ceil_div(t.single_m, t.base_m) * ceil_div(t.single_n, t.base_n) * t.passes;
  return std::min(most, tiles) * ceil_div(p.k, t.base_k) <= kMaxStepsPerCore;
}

Schedule make_schedule(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  Schedule schedule =
      t.single_m == 0 ? deal_round_robin(kernel) : deal_blocks(p, t, core_count(kernel));
  std::erase_if(schedule, [](const std::vector<Tile>& tiles) { return tiles.empty(); });
  for (std::vector<Tile>& tiles : schedule) {
    skip_held_panels(kernel, side_a(p, t), &Tile::a_panel, &Tile::copies_a, tiles);
    skip_held_panels(kernel, side_b(p, t), &Tile::b_panel, &Tile::copies_b, tiles);
  }
  return schedule;
}

}  // namespace nibblas::ascend
