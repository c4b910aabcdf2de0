#include "matmul/plan.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/parallel.h"
#include "matmul/default_tiling.h"
#include "matmul/tile_worker.h"

namespace nibblas {

Plan::Plan(std::span<const Problem> problems, const std::optional<Tiling>& tiling,
           const Context& context)
    : isa_(context.resolved_isa()) {
  if (tiling) check_tiling(*tiling);
  regions_.reserve(problems.size());
  double nanoseconds = 0;
  for (int64_t index = 0; index < std::ssize(problems); ++index) {
    const Problem& problem = problems[index];
    nanoseconds += estimate_nanoseconds(problem);
    if (problem.m() > 0 && problem.n() > 0)
      regions_.push_back({index, problem.m(), problem.n(), {}, 0});
  }
  workers_ = workers_for(nanoseconds, context);
  // One call's problems differ only in their rows.
  const auto order = [](const Region& region) { return std::pair(-region.m, region.problem); };
  if (!std::ranges::is_sorted(regions_, {}, order)) std::ranges::sort(regions_, {}, order);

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
  const auto tiles = static_cast<double>(tile_count());
  if (!context.between_tiles) {
    tiles_at_once_ = static_cast<int64_t>(
        std::max(std::min(tiles / (8 * workers_), tiles * 4000 / (nanoseconds + 1)), 1.0));
  }

  if (tiling && scratch_per_worker_ > scratch_allowed_per_worker(workers_)) {
    fail(
        "tiling {} needs {} KiB of scratch memory a thread, and the limit with {} threads is {} "
        "KiB",
        to_string(regions_[0].tiling), scratch_per_worker_ >> 10, workers_,
        scratch_allowed_per_worker(workers_) >> 10);
  }
}

Plan make_plan(std::span<const Problem> problems, const std::optional<Tiling>& given,
               const std::optional<Tiling>& tuned, const Context& context) {
  if (given || !tuned) return {problems, given, context};
  try {
    return {problems, tuned, context};
  } catch (const ValueError&) {
    return {problems, {}, context};
  }
}

const Plan::Region& Plan::region_of(int64_t tile) const {
  return *std::ranges::upper_bound(regions_, tile, {}, &Region::end);
}

Task Plan::tile(const Region& region, int64_t index) {
  const Tiling& tiling = region.tiling;
  if (region.m <= tiling.m && region.n <= tiling.n)
    return {region.problem, {0, region.m}, {0, region.n}};
  const int64_t rows = ceil_div(region.m, tiling.m);
  const int64_t columns = ceil_div(region.n, tiling.n);
  const auto at = tiling.swizzle.locate(index - (region.end - rows * columns), rows, columns);
  return {region.problem, Range{0, region.m}.piece(at.row, tiling.m),
          Range{0, region.n}.piece(at.column, tiling.n)};
}

}  // namespace nibblas
