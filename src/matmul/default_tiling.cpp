#include "matmul/default_tiling.h"

#include <algorithm>
#include <limits>

#include "matmul/plan.h"
#include "matmul/tile_worker.h"

namespace nibblas {
namespace {

/// The shortest multiple of `step` that cuts `length` into as few pieces as `longest` allows.
int64_t even_length(int64_t length, int64_t longest, int64_t step) {
  return piece_length(length, std::max<int64_t>(ceil_div(length, longest), 1), step);
}

/// The largest wide tile that the caches and the scratch limit allow.
Tiling largest_tile(const Problem& problem, Isa isa, int workers) {
  // B's expanded part gets half of level 2. A strip of A takes 12 to 17 KiB.
  const int element_bytes = describe(problem.compute).element_bytes;
  const int64_t b_bytes = std::clamp<int64_t>(l2_cache_bytes() / 2, 128 << 10, 768 << 10);
  Tiling tile{
      .m = std::min<int64_t>(piece_length(problem.m(), 1, kPanelRows), 1024),
      .k = even_length(problem.k(), element_bytes == 1 ? 1088 : round_up(768 / element_bytes, 64),
                       2 * kBlock)};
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
Tiling choose_wide(int64_t m, int64_t n, const Tiling& largest, int workers) {
  // Expanding one element costs about as much as this many multiply-adds.
  constexpr int64_t kExpandCost = 8;
  const int64_t fewest_columns = std::max<int64_t>(ceil_div(n, largest.n), 1);

  Tiling best;
  double least_cost = std::numeric_limits<double>::max();
  for (int64_t pieces = fewest_columns; pieces < fewest_columns + workers; ++pieces) {
    for (const int64_t step : {kMicroColumns, kPanelRows}) {
      Tiling tile{.n = piece_length(n, pieces, step), .k = largest.k};
      const int64_t columns = std::max<int64_t>(ceil_div(n, tile.n), 1);
      const int64_t rounds = ceil_div(ceil_div(m, largest.m) * columns, workers);
      tile.m = piece_length(m, rounds * workers / columns, kPanelRows);
      // A narrower micro-tile reads A as often for less work.
      const int64_t width = tile.n + (step == kPanelRows ? kPanelRows / 2 : 0);
      const double cost = static_cast<double>(rounds) *
                          static_cast<double>(tile.m * width + kExpandCost * (tile.m + tile.n));
      if (cost < least_cost) {
        least_cost = cost;
        best = tile;
      }
    }
  }
  best.swizzle = {.width = 4, .direction = 0};
  return best;
}

Tiling choose_thin(const Problem& problem, Isa isa, int workers) {
  const int bits = problem.b.matrix.bits;
  const bool direct = is_direct(isa, problem.compute, problem.b.matrix, problem.m());
  const int64_t step =
      direct || problem.n() < 4 * kMicroColumns * workers ? kPanelRows : kMicroColumns;
  Tiling tile{.m = piece_length(problem.m(), 1, kPanelRows)};
  if (problem.b.is_k_outer()) {
    // A slab is the tile's whole width, and about 64 KiB.
    const int64_t widest = std::min(8192 / bits, 768);
    tile.n = piece_length(
        problem.n(), round_up(std::max<int64_t>(ceil_div(problem.n(), widest), 1), workers), step);
    tile.k = std::max<int64_t>(2 * kBlock, round_down((512 << 10) / widest / bits, 2 * kBlock));
  } else {
    // A stays from tile to tile, so small tiles cost little, and they even out the threads.
    tile.n =
        std::min<int64_t>(piece_length(problem.n(), workers > 1 ? 8 * workers : 1, step), 3072);
    tile.k = direct ? 16384 / bits : describe(problem.compute).thin_depth;
  }
  tile.k = even_length(problem.k(), tile.k, 2 * kBlock);
  return tile;
}

}  // namespace

int64_t piece_length(int64_t length, int64_t pieces, int64_t step) {
  return round_up(ceil_div(std::max<int64_t>(length, 1), pieces), step);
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
  return problem.m() == 0 ? 0 : rows * columns * (0.25 + depth / describe(problem.compute).speed);
}

Tiling choose_tiling(const Problem& problem, Isa isa, int sharing, int workers) {
  if (problem.m() <= kThinRows) return choose_thin(problem, isa, sharing);
  return choose_wide(problem.m(), problem.n(), largest_tile(problem, isa, workers), sharing);
}

}  // namespace nibblas
