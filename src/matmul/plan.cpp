#include "matmul/plan.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/parallel.h"
#include "matmul/exact/scratch.h"

namespace nibblas {
namespace {

/// The rest of the shared scratch is for packed copies of the operands.
int64_t scratch_allowed_per_worker(int workers) {
  return kScratchPerThread + kSharedScratch / 4 / workers;
}

int64_t scratch_needed(const Tiling& tiling, int64_t depth) {
  Arena arena;
  const ExactScratch measured(arena, tiling, depth);
  return arena.used();
}

int workers_for_product(double outputs, int64_t depth, const Context& context) {
  return workers_for(outputs * (0.25 + static_cast<double>(depth) / 256), context);
}

/// The shortest multiple of `step` that cuts `length` into at most `pieces`.
int64_t piece_length(int64_t length, int64_t pieces, int64_t step) {
  return round_up(ceil_div(std::max<int64_t>(length, 1), pieces), step);
}

/// The same, with as few pieces as `longest` allows.
int64_t even_length(int64_t length, int64_t longest, int64_t step) {
  return piece_length(length, std::max<int64_t>(ceil_div(length, longest), 1), step);
}

/// The largest tile that the caches and the scratch limit allow.
Tiling largest_tile(int64_t m, int64_t n, int64_t k, int workers) {
  // B's expanded part gets half of level 2. A K panel is about 1024, or a little more where that
  // saves a whole panel.
  const int64_t b_bytes = std::clamp<int64_t>(l2_cache_bytes() / 2, 128 << 10, 768 << 10);
  Tiling tile{.m = std::min<int64_t>(piece_length(m, 1, kPanelRows), 1024),
              .k = even_length(k, 1088, 2 * kBlock)};
  tile.n =
      round_down(std::min({b_bytes / tile.k, piece_length(n, 1, kMicroColumns), int64_t{1024}}),
                 kMicroColumns);
  while (scratch_needed(tile, k) > scratch_allowed_per_worker(workers)) {
    tile.m = round_down(tile.m * 3 / 4, kPanelRows);
  }
  return tile;
}

/// Among the grids whose tiles fit, picks the one whose busiest worker should finish first.
Tiling choose_tiling(int64_t m, int64_t n, int64_t k, int workers) {
  // Expanding one element costs about as much as this many multiply-adds.
  constexpr int64_t kExpandCost = 8;
  const Tiling largest = largest_tile(m, n, k, workers);
  m = std::max<int64_t>(m, 1);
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

void check_tiling(const Tiling& tiling) {
  constexpr int64_t kLongest = 65536;
  const auto check = [&](std::string_view what, int64_t value, int64_t step, int64_t most) {
    if (value < step || value > most || value % step != 0) {
      fail("tiling {}: {} must be a multiple of {} from {} to {}", to_string(tiling), what, step,
           step, most);
    }
  };
  check("m", tiling.m, kPanelRows, kLongest);
  check("n", tiling.n, kPanelRows, kLongest);
  check("k", tiling.k, 2 * kBlock, kMaxTileDepth);
  const auto [width, direction] = tiling.swizzle;
  if (width < 1 || width > kLongest || (direction != 0 && direction != 1)) {
    fail("tiling {}: the swizzle's width must be 1 to {}, and its direction 0 or 1",
         to_string(tiling), kLongest);
  }
}

}  // namespace

Tiling default_tiling(int64_t m, int64_t n, int64_t k, const Context& context) {
  element_count({k});
  const auto outputs = static_cast<double>(element_count({m, n}));
  return choose_tiling(m, n, k, workers_for_product(outputs, k, context));
}

Plan::Plan(std::span<const Task> rectangles, int64_t depth, const std::optional<Tiling>& tiling,
           const Context& context)
    : isa_(context.resolved_isa()), depth_(depth) {
  int64_t m = 0;
  int64_t n = 0;
  double outputs = 0;
  for (const Task& rectangle : rectangles) {
    m = std::max(m, rectangle.rows.size);
    n = std::max(n, rectangle.columns.size);
    outputs += static_cast<double>(round_up(rectangle.rows.size, kPanelRows)) *
               static_cast<double>(round_up(rectangle.columns.size, kPanelRows));
  }
  workers_ = workers_for_product(outputs, depth, context);

  if (tiling) check_tiling(*tiling);
  tiling_ = tiling ? *tiling : choose_tiling(m, n, depth, workers_);
  tiling_.m = std::min(tiling_.m, piece_length(m, 1, kPanelRows));
  tiling_.n = std::min(tiling_.n, piece_length(n, 1, kPanelRows));
  tiling_.k = std::min(tiling_.k, piece_length(depth, 1, 2 * kBlock));

  for (const Task& rectangle : rectangles) {
    const int64_t tiles =
        ceil_div(rectangle.rows.size, tiling_.m) * ceil_div(rectangle.columns.size, tiling_.n);
    if (tiles > 0) regions_.push_back({rectangle, tile_count() + tiles});
  }
  workers_ = static_cast<int>(std::clamp<int64_t>(tile_count(), 1, workers_));

  scratch_per_worker_ = scratch_needed(tiling_, depth);
  if (scratch_per_worker_ > scratch_allowed_per_worker(workers_)) {
    fail(
        "tiling {} needs {} KiB of scratch memory a thread, and the limit with {} threads is {} "
        "KiB",
        to_string(tiling_), scratch_per_worker_ >> 10, workers_,
        scratch_allowed_per_worker(workers_) >> 10);
  }
}

Task Plan::tile(int64_t index) const {
  const auto region = std::ranges::upper_bound(regions_, index, {}, &Region::end);
  const Task& whole = region->rectangle;
  const int64_t rows = ceil_div(whole.rows.size, tiling_.m);
  const int64_t columns = ceil_div(whole.columns.size, tiling_.n);
  const auto at = tiling_.swizzle.locate(index - (region->end - rows * columns), rows, columns);
  return {whole.problem, whole.rows.piece(at.row, tiling_.m),
          whole.columns.piece(at.column, tiling_.n)};
}

}  // namespace nibblas
