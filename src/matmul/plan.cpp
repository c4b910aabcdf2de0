#include "matmul/plan.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/parallel.h"
#include "matmul/default_tiling.h"
#include "matmul/tile_worker.h"

namespace nibblas {
namespace {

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

Tiling fitted(Tiling tiling, const Problem& problem) {
  tiling.m = std::min(tiling.m, piece_length(problem.m(), 1, kPanelRows));
  tiling.n = std::min(tiling.n, piece_length(problem.n(), 1, kPanelRows));
  tiling.k = std::min(tiling.k, piece_length(problem.k(), 1, 2 * kBlock));
  return tiling;
}

}  // namespace

Plan::Plan(std::span<const Problem> problems, const std::optional<Tiling>& tiling,
           const Context& context)
    : isa_(context.resolved_isa()) {
  if (tiling) check_tiling(*tiling);
  double nanoseconds = 0;
  for (int64_t index = 0; index < std::ssize(problems); ++index) {
    const Problem& problem = problems[index];
    nanoseconds += estimate_nanoseconds(problem);
    if (problem.m() > 0 && problem.n() > 0)
      regions_.push_back({index, problem.m(), problem.n(), {}, 0});
  }
  workers_ = workers_for(nanoseconds, context);
  // One call's problems differ only in their rows.
  std::ranges::sort(regions_, {}, [](const Region& r) { return std::pair(-r.m, r.problem); });

  const Region* previous = nullptr;
  for (Region& region : regions_) {
    const Problem& problem = problems[region.problem];
    if (previous != nullptr && previous->m == region.m) {
      region.tiling = previous->tiling;
    } else {
      const double share = estimate_nanoseconds(problem) / nanoseconds;
      const int sharing = std::min(static_cast<int>(std::ceil(4 * share * workers_)), workers_);
      region.tiling =
          fitted(tiling ? *tiling : choose_tiling(problem, isa_, sharing, workers_), problem);
      scratch_per_worker_ =
          std::max(scratch_per_worker_, TileWorker::scratch_bytes(problem, region.tiling, isa_));
    }
    region.end = (previous != nullptr ? previous->end : 0) +
                 ceil_div(region.m, region.tiling.m) * ceil_div(region.n, region.tiling.n);
    previous = &region;
  }
  workers_ = static_cast<int>(std::clamp<int64_t>(tile_count(), 1, workers_));

  if (tiling && scratch_per_worker_ > scratch_allowed_per_worker(workers_)) {
    fail(
        "tiling {} needs {} KiB of scratch memory a thread, and the limit with {} threads is {} "
        "KiB",
        to_string(regions_[0].tiling), scratch_per_worker_ >> 10, workers_,
        scratch_allowed_per_worker(workers_) >> 10);
  }
}

const Plan::Region& Plan::region_of(int64_t tile) const {
  return *std::ranges::upper_bound(regions_, tile, {}, &Region::end);
}

Task Plan::tile(const Region& region, int64_t index) {
  const Tiling& tiling = region.tiling;
  const int64_t rows = ceil_div(region.m, tiling.m);
  const int64_t columns = ceil_div(region.n, tiling.n);
  const auto at = tiling.swizzle.locate(index - (region.end - rows * columns), rows, columns);
  return {region.problem, Range{0, region.m}.piece(at.row, tiling.m),
          Range{0, region.n}.piece(at.column, tiling.n)};
}

}  // namespace nibblas
