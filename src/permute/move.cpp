#include "permute/move.h"

#include <algorithm>
#include <functional>

#include "core/parallel.h"

namespace nibblas {
namespace {

auto mover_for(PermuteStrategy strategy) {
  switch (strategy) {
    case PermuteStrategy::shuffle: return move_shuffled;
    case PermuteStrategy::transpose:
    case PermuteStrategy::gather: return move_tiles;
    default: return move_grids;
  }
}

/// A rough time on one thread, from cache.
double nanoseconds(const MovePlan& plan) {
  const bool is_scalar =
      plan.strategy == PermuteStrategy::elements || plan.strategy == PermuteStrategy::gather;
  return 0.03 * static_cast<double>(plan.bytes()) +
         (is_scalar ? 0.4 * static_cast<double>(plan.elements()) : 0);
}

}  // namespace

void move(const MovePlan& plan, const void* from, void* to, const Context& context) {
  // A task's first tile is not prefetched, so tasks are long, but several for each thread.
  constexpr int64_t kTaskBytes = 4 << 20;
  constexpr int kTasksPerWorker = 4;
  const Isa isa = context.resolved_isa();
  const int useful_workers = workers_for(nanoseconds(plan), context);
  const int workers = plan.is_parallel ? useful_workers : 1;
  if (plan.element == 0) return;

  const int64_t least_tasks = workers > 1 ? kTasksPerWorker * workers : 1;
  const int64_t share = ceil_div(plan.pieces, std::max(least_tasks, plan.bytes() / kTaskBytes));
  const auto run_task = [&](int64_t index, int) {
    mover_for(plan.strategy)({plan, isa, static_cast<const uint8_t*>(from),
                              static_cast<uint8_t*>(to),
                              Range{0, plan.pieces}.piece(index, share)});
  };
  parallel_for(ceil_div(plan.pieces, share), workers, context, std::cref(run_task));
}

}  // namespace nibblas
