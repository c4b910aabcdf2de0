#include "matmul/default_tiling.h"

#include <algorithm>
#include <limits>

#include "matmul/plan.h"
#include "matmul/tile_cost.h"
#include "matmul/tile_worker.h"
#include "simd/dispatch.h"

namespace nibblas {
namespace {

/// With few threads, each has room for any tile that is chosen here.
bool is_roomy(int workers) { return scratch_allowed_per_worker(workers) >= 6 << 20; }

/// The shortest multiple of `step` that cuts `length` into as few pieces as `longest` allows.
int64_t even_length(int64_t length, int64_t longest, int64_t step) {
  return piece_length(length, std::max<int64_t>(ceil_div(length, longest), 1), step);
}

/// Each K panel ends with a pass over the sums. A strip of A takes 12 to 17 KiB, or twice that
/// where level 2 has room for so much of B.
int64_t deepest_panel(Compute compute) {
  const int element_bytes = describe(compute).element_bytes;
  const int64_t depth = element_bytes == 1 ? 1088 : round_up(768 / element_bytes, 2 * kBlock);
  return l2_cache_bytes() >= 1 << 20 && compute != Compute::float64 ? 2 * depth : depth;
}

/// The largest wide tile whose expanded part of B takes `b_bytes`, within the scratch limit.
Tiling largest_tile(const Problem& problem, Isa isa, int workers, int64_t b_bytes) {
  const int element_bytes = describe(problem.compute).element_bytes;
  Tiling tile{
      .m = std::min<int64_t>(piece_length(problem.m(), 1, kPanelRows), 1024),
      .k = even_length(problem.k(), deepest_panel(problem.compute), depth_step(problem, isa))};
  tile.n = round_down(std::min({b_bytes / element_bytes / tile.k,
                                piece_length(problem.n(), 1, kMicroColumns), int64_t{1024}}),
                      kMicroColumns);
  while (tile.m > 2 * kThinRows &&
         TileWorker::scratch_bytes(problem, tile, isa) > scratch_allowed_per_worker(workers)) {
    tile.m = round_down(tile.m * 3 / 4, kPanelRows);
  }
  return tile;
}

/// Among the grids whose tiles fit, picks the one whose busiest worker should finish first.
Tiling choose_wide(const Problem& problem, const Tiling& largest, int workers) {
  const int64_t m = problem.m();
  const int64_t n = problem.n();
  const int64_t fewest_columns = std::max<int64_t>(ceil_div(n, largest.n), 1);

  Tiling best;
  double least_cost = std::numeric_limits<double>::max();
  for (int64_t pieces = fewest_columns; pieces < fewest_columns + workers; ++pieces) {
    for (const int64_t step : {kMicroColumns, kPanelRows}) {
      Tiling tile{.n = piece_length(n, pieces, step), .k = largest.k};
      const int64_t columns = std::max<int64_t>(ceil_div(n, tile.n), 1);
      const int64_t rounds = ceil_div(ceil_div(m, largest.m) * columns, workers);
      tile.m = piece_length(m, rounds * workers / columns, kPanelRows);
      const double cost = estimate_call({&problem, 1}, tile, workers);
      if (cost < least_cost) {
        least_cost = cost;
        best = tile;
      }
    }
  }
  best.swizzle = {.width = 4, .direction = 0};
  return best;
}

/// Tiles are wide where B is stored [K, N], which is then read in the longest runs.
Tiling choose_thin(const Problem& problem, Isa isa, int sharing, int workers) {
  const int bits = problem.b.matrix.bits;
  const bool direct = is_direct(isa, problem.compute, problem.b.matrix, problem.m());
  int64_t widest = 3072;
  // Each K panel ends with a pass over the sums, which costs more than leaving level 1 does.
  int64_t depth = direct ? 16384 / bits : describe(problem.compute).thin_depth;
  if (problem.b.is_k_outer()) {
    // A slab is the tile's whole width, and the tile's sums are all under way at once.
    widest = std::min(12288 / bits, is_roomy(workers) ? 3072 : 768);
    depth = 256;
  }
  int64_t pieces = round_up(std::max<int64_t>(ceil_div(problem.n(), widest), 1), sharing);
  if (sharing > 1 && !problem.b.is_k_outer()) {
    // Tiles that keep A cost next to nothing, and small ones even out the threads.
    const int64_t narrowest = problem.k() <= 8192 ? 128 : 768;
    pieces = std::max(pieces, sharing * std::min<int64_t>(problem.n() / (narrowest * sharing), 6));
  }
  return {piece_length(problem.m(), 1, kPanelRows),
          piece_length(problem.n(), pieces, has_avx512(isa) ? kMicroColumns : kPanelRows),
          even_length(problem.k(), depth, depth_step(problem, isa))};
}

Tiling choose_by_cost(const Problem& problem, Isa isa, int sharing, int workers) {
  // B's part gets half of level 2, or three quarters where that saves enough tiles.
  const int64_t half = std::clamp<int64_t>(l2_cache_bytes() / 2, 128 << 10, 768 << 10);
  const Tiling largest = largest_tile(problem, isa, workers, half);
  const Tiling usual = choose_wide(problem, largest, sharing);
  if (largest.n >= problem.n() || 4 * largest.n < problem.n()) return usual;
  const Tiling wider =
      choose_wide(problem, largest_tile(problem, isa, workers, half * 3 / 2), sharing);
  const auto cost = [&](const Tiling& tiling) {
    return estimate_call({&problem, 1}, tiling, sharing);
  };
  return cost(wider) < cost(usual) ? wider : usual;
}

}  // namespace

int64_t piece_length(int64_t length, int64_t pieces, int64_t step) {
  return round_up(ceil_div(std::max<int64_t>(length, 1), pieces), step);
}

int64_t depth_step(const Problem& problem, Isa isa) {
  return std::max(run_length(isa, problem.compute, problem.a.matrix, problem.b.matrix), 2 * kBlock);
}

Tiling fitted(Tiling tiling, const Problem& problem) {
  tiling.m = std::min(tiling.m, piece_length(problem.m(), 1, kPanelRows));
  tiling.n = std::min(tiling.n, piece_length(problem.n(), 1, kPanelRows));
  tiling.k = std::min(tiling.k, piece_length(problem.k(), 1, 2 * kBlock));
  return tiling;
}

// The rest of the shared scratch is for packed copies of the operands.
int64_t scratch_allowed_per_worker(int workers) {
  return kScratchPerThread + kSharedScratch / 4 / workers;
}

double estimate_nanoseconds(const Problem& problem) {
  // Reading B takes about as long as multiplying it by this many rows.
  constexpr int64_t kRowsPerRead = 4;
  const auto depth = static_cast<double>(problem.k());
  const auto columns = static_cast<double>(round_up(problem.n(), kPanelRows));
  const auto rows = static_cast<double>(problem.m() + kRowsPerRead);
  constexpr double kLeast = 100;
  return problem.m() == 0
             ? 0
             : kLeast + rows * columns * (0.25 + depth / describe(problem.compute).speed);
}

Tiling choose_tiling(const Problem& problem, Isa isa, int sharing, int workers) {
  const auto choose = problem.m() <= kThinRows ? choose_thin : choose_by_cost;
  Tiling tile = choose(problem, isa, sharing, workers);
  while (!is_roomy(workers) && (tile.k > 2 * kBlock || tile.n > kPanelRows) &&
         TileWorker::scratch_bytes(problem, tile, isa) > scratch_allowed_per_worker(workers)) {
    tile.k = piece_length(tile.k, 2, 2 * kBlock);
    tile.n = piece_length(tile.n, 2, kPanelRows);
  }
  return tile;
}

}  // namespace nibblas
