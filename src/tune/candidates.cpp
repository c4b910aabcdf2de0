#include "tune/candidates.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/parallel.h"
#include "core/sort.h"
#include "matmul/default_tiling.h"
#include "matmul/plan.h"
#include "matmul/tile_cost.h"
#include "nibblas/error.h"

namespace nibblas {
namespace {

/// Multiples of `step` that cut `length` evenly, each about two thirds of the one before.
void add_even_cuts(int64_t length, int64_t least, int64_t most, int64_t step, int64_t workers,
                   std::set<int64_t>& sizes) {
  for (int64_t pieces = ceil_div(length, most);;) {
    const int64_t size = piece_length(length, pieces, step);
    sizes.insert(size);
    if (size <= std::max(least, step)) return;
    pieces += std::max<int64_t>(pieces / 2, 1);
    if (pieces > 2 * workers) pieces = round_up(pieces, workers);
  }
}

/// All the multiples of `step` that cut `length` evenly.
void add_every_cut(int64_t length, int64_t most, int64_t step, std::set<int64_t>& sizes) {
  for (int64_t longest = step; longest <= most; longest += step)
    sizes.insert(piece_length(length, ceil_div(length, longest), step));
}

struct TileSizes {
  std::set<int64_t> heights;
  std::set<int64_t> widths;
  std::set<int64_t> depths;
};

TileSizes spaced_sizes(const Problem& problem, int workers, int64_t k_step) {
  TileSizes sizes;
  add_even_cuts(problem.m(), problem.m() <= 256 ? kPanelRows : 96, 2048, kPanelRows, workers,
                sizes.heights);
  for (const int64_t step : {kMicroColumns, 2 * kPanelRows}) {
    add_even_cuts(problem.n(), 96, problem.m() <= kThinRows ? 3072 : 1536, step, workers,
                  sizes.widths);
  }
  sizes.widths.insert(piece_length(problem.n(), workers, kPanelRows));
  const int element_bytes = describe(problem.compute).element_bytes;
  for (const int64_t bytes : {256, 512, 1088, 2048, 4096}) {
    const int64_t longest = std::max<int64_t>(bytes / element_bytes, k_step);
    sizes.depths.insert(piece_length(problem.k(), ceil_div(problem.k(), longest), k_step));
  }
  return sizes;
}

bool is_legal(std::span<const Problem> problems, const Tiling& tiling, const Context& context) {
  try {
    const Plan plan(problems, tiling, context);
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

std::vector<Swizzle> swizzles_for(int64_t rows, int64_t columns) {
  // With fewer tiles, the orders hardly differ.
  if (rows < 2 || columns < 2 || rows * columns < 8) return {{4, 0}};
  return {{4, 0}, {1, 0}, {1, 1}};
}

std::vector<Candidate> combine(const TileSizes& sizes, std::span<const Problem> problems,
                               int workers, const Context& context) {
  const Problem& largest = problems.front();
  std::vector<Candidate> all;
  const auto consider = [&](Tiling tiling) {
    if (!is_legal(problems, tiling, context)) return;
    const double estimate = estimate_call(problems, tiling, workers);
    for (const Swizzle swizzle :
         swizzles_for(ceil_div(largest.m(), tiling.m), ceil_div(largest.n(), tiling.n))) {
      tiling.swizzle = swizzle;
      // The model cannot tell the orders apart, so the usual one goes first.
      all.push_back({tiling, estimate * (swizzle.width == 1 ? 1.02 : 1)});
    }
  };
  for (const int64_t m : sizes.heights) {
    for (const int64_t n : sizes.widths) {
      for (const int64_t k : sizes.depths) {
        const Tiling tiling = fitted({m, n, k}, largest);
        consider(tiling);
        if (tiling.n > 2 * kPanelRows && tiling.n % (2 * kPanelRows) == 0) {
          consider({tiling.m, tiling.n, tiling.k, {}, 2 * kPanelRows});
        }
      }
    }
  }
  sort_stably(all, &Candidate::estimate);
  std::set<std::string> seen;
  std::erase_if(all,
                [&](const Candidate& one) { return !seen.insert(to_string(one.tiling)).second; });
  return all;
}

}  // namespace

std::vector<Candidate> list_candidates(std::span<const Problem> problems, const Context& context) {
  constexpr size_t kFew = 80;
  const Problem& largest = problems.front();
  double nanoseconds = 0;
  for (const Problem& problem : problems) nanoseconds += estimate_nanoseconds(problem);
  const int workers = workers_for(nanoseconds, context);

  const int64_t k_step = depth_step(largest, context.resolved_isa());
  TileSizes sizes = spaced_sizes(largest, workers, k_step);
  std::vector<Candidate> spaced = combine(sizes, problems, workers, context);
  if (spaced.size() >= kFew) return spaced;
  // A small product has few tilings and is quick to time, so it can afford all of its cuts.
  add_every_cut(largest.n(), *sizes.widths.rbegin(), kPanelRows, sizes.widths);
  add_every_cut(largest.k(), *sizes.depths.rbegin(), k_step, sizes.depths);
  return combine(sizes, problems, workers, context);
}

double distance(const Tiling& a, const Tiling& b) {
  const auto octaves = [](int64_t x, int64_t y) {
    return std::abs(std::log2(static_cast<double>(x) / static_cast<double>(y)));
  };
  return octaves(a.m, b.m) + octaves(a.n, b.n) + octaves(a.k, b.k) +
         (a.micro_n != b.micro_n ? 1 : 0) + (a.swizzle != b.swizzle ? 0.5 : 0);
}

}  // namespace nibblas
