// Costs count multiply-adds of the same duration. They were fitted to exhaustive searches on Zen 3.

#include "matmul/tile_cost.h"

#include <algorithm>

namespace nibblas {
namespace {

constexpr double kPerTile = 45'000;
constexpr double kPerElementOfA = 9;  // packing and expanding it
constexpr double kPerElementOfB = 5;
constexpr double kPerElementInPlace = 1;
constexpr double kPerStridedLine = 220;  // each run of a B that is stored [K, N]
constexpr double kSharedLineNanoseconds = 45;
constexpr int64_t kLevel1Bytes = 32 << 10;

/// The share of `bytes` that a cache cannot hold.
double spilled(int64_t bytes, int64_t capacity) {
  return bytes <= capacity ? 0 : 1 - static_cast<double>(capacity) / static_cast<double>(bytes);
}

double tile_cost(const Problem& problem, const Tiling& tiling, int64_t rows, int64_t columns) {
  const bool is_exact = problem.compute == Compute::int8_exact;
  const bool is_thin = std::min(tiling.m, problem.m()) <= kThinRows;
  const int64_t width = round_up(columns, kPanelRows);
  const int64_t row_bytes = tiling.k * describe(problem.compute).element_bytes;
  const auto depth = static_cast<double>(problem.k());
  const auto height = static_cast<double>(round_up(rows, 4));

  // Narrow micro-tiles read A as often for less work.
  const int64_t micro_tiles = ceil_div(width, tiling.micro_n);
  double per_product =
      1 + (is_exact ? 4.0 : 1.0) * static_cast<double>(micro_tiles) / static_cast<double>(width);
  if (is_thin) {
    per_product += 0.02 * spilled(row_bytes * (tiling.micro_n + kPanelRows), kLevel1Bytes);
  } else {
    per_product += 0.02 * spilled(row_bytes * 2 * kPanelRows, kLevel1Bytes) +
                   0.15 * spilled(row_bytes * width, l2_cache_bytes() * 5 / 8);
  }
  // The exact method adds each K panel's sums in float64.
  const double per_sum =
      per_product * depth +
      (is_exact ? 45.0 : 4.0) * static_cast<double>(ceil_div(problem.k(), tiling.k));
  // A thin tile keeps A for the next one, unless that has other rows.
  const bool expands_a = !is_thin || problem.m() > tiling.m;
  const bool in_place = problem.b.packed && is_expanded(problem.b.matrix, problem.compute);
  const double per_k =
      (expands_a ? kPerElementOfA * static_cast<double>(round_up(rows, kPanelRows)) : 0) +
      (in_place ? kPerElementInPlace : kPerElementOfB) * static_cast<double>(width) +
      (problem.b.is_k_outer() ? kPerStridedLine : 0);
  return kPerTile + height * static_cast<double>(width) * per_sum + per_k * depth;
}

}  // namespace

double estimate_call(std::span<const Problem> problems, const Tiling& tiling, int workers) {
  double total = 0;
  double longest = 0;
  int64_t tiles = 0;
  for (const Problem& problem : problems) {
    // Whole tiles, and then the rest, along each axis.
    using Cut = std::pair<int64_t, int64_t>;
    const int64_t m = problem.m();
    const int64_t n = problem.n();
    // Threads whose tiles meet within a cache line of the output pass that line back and forth.
    const bool shares_lines = workers > 1 && tiling.n < n && n % kPanelRows != 0;
    const double per_row =
        shares_lines ? kSharedLineNanoseconds * describe(problem.compute).speed : 0;
    for (const auto& [rows, down] : {Cut(tiling.m, m / tiling.m), Cut(m % tiling.m, 1)}) {
      for (const auto& [columns, across] : {Cut(tiling.n, n / tiling.n), Cut(n % tiling.n, 1)}) {
        if (rows * down == 0 || columns * across == 0) continue;
        const double cost =
            tile_cost(problem, tiling, rows, columns) + per_row * static_cast<double>(rows);
        total += cost * static_cast<double>(down * across);
        longest = std::max(longest, cost);
        tiles += down * across;
      }
    }
  }
  // Threads take tiles as they come free, so they end within a tile of each other.
  const double slack = (tiles % workers == 0 ? 0.5 : 1) * longest * (workers - 1) / workers;
  const double rounds = static_cast<double>(ceil_div(tiles, workers)) * longest;
  return tiles <= workers ? longest : std::min(rounds, total / workers + slack);
}

}  // namespace nibblas
