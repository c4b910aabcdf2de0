#include "permute/move.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "core/memory.h"
#include "core/parallel.h"

namespace nibblas {
namespace {

auto mover_for(const MovePlan& plan) {
  switch (plan.strategy) {
    case PermuteStrategy::copy:
    case PermuteStrategy::rows: return move_rows;
    case PermuteStrategy::elements: return move_elements;
    case PermuteStrategy::shuffle: return move_shuffled;
    default: return plan.is_buffered ? exchange_tiles : move_tiles;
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
  // A task's first and last tiles overlap with nothing, so tasks are long. In cache, a thread that
  // has only one is likely to find its bytes where it left them.
  constexpr int64_t kTaskBytes = 8 << 20;
  const int64_t tasks_per_worker = plan.streams ? 2 : 1;
  const Isa isa = context.resolved_isa();
  const int useful_workers = workers_for(nanoseconds(plan), context);
  const int workers = plan.is_parallel ? useful_workers : 1;
  if (plan.element == 0) return;

  const int64_t least_tasks = workers > 1 ? tasks_per_worker * workers : 1;
  const int64_t tasks = round_up(std::max(least_tasks, plan.bytes() / kTaskBytes), workers);
  const int64_t share = ceil_div(plan.pieces, tasks);
  const int64_t buffer = plan.is_buffered ? buffer_bytes(plan) : 0;
  std::optional<Workspace> workspace;
  if (buffer > 0) workspace.emplace(workers * buffer);
  auto* buffers = workspace ? static_cast<uint8_t*>(workspace->data()) : nullptr;
  const auto run_task = [&](int64_t index, int worker) {
    mover_for(plan)({plan, isa, static_cast<const uint8_t*>(from), static_cast<uint8_t*>(to),
                     Range{0, plan.pieces}.piece(index, share), buffers + worker * buffer});
  };
  parallel_for(ceil_div(plan.pieces, share), workers, context, std::cref(run_task));
}

}  // namespace nibblas
