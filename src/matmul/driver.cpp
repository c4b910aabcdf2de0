#include "matmul/driver.h"

#include <vector>

#include "core/memory.h"
#include "core/parallel.h"
#include "core/span_timer.h"
#include "matmul/exact/tile.h"

namespace nibblas {
namespace {

/// The operands to pack once, ahead of the tiles: those that several tiles read, as far as they
/// fit. Tiles pack their own part of the others.
std::vector<Source*> choose_staged(const Plan& plan, std::span<Problem> problems, int64_t& bytes) {
  // The slack covers rounding to huge pages and the allocator's alignment.
  const int64_t limit = kSharedScratch + plan.workers() * kScratchPerThread - (int64_t{8} << 20);
  std::vector<Source*> staged;
  const auto consider = [&](Source& source, int64_t readers) {
    const int64_t size = PackedPanels::bytes(source.matrix.rows, source.matrix.blocks());
    if (source.packed || readers < 3 || bytes + size > limit) return;
    staged.push_back(&source);
    bytes += size;
  };
  for (Problem& problem : problems) {
    consider(problem.a, ceil_div(problem.n(), plan.tiling().n));
    consider(problem.b, ceil_div(problem.m(), plan.tiling().m));
  }
  return staged;
}

}  // namespace

void run(const Plan& plan, std::span<const Problem> problems, const Context& context) {
  if (plan.tile_count() == 0) return;
  std::vector<Problem> prepared(problems.begin(), problems.end());
  int64_t bytes = plan.workers() * plan.scratch_per_worker();
  const std::vector<Source*> staged = choose_staged(plan, prepared, bytes);

  const Workspace workspace(bytes);
  Arena arena(workspace.data());
  std::vector<ExactScratch> scratch;
  scratch.reserve(plan.workers());
  for (int i = 0; i < plan.workers(); ++i) scratch.emplace_back(arena, plan.tiling(), plan.depth());

  for (Source* source : staged) {
    source->pack_into(PackedPanels::take(arena, source->matrix.rows, source->matrix.blocks()),
                      plan.isa(), context);
  }
  parallel_for(plan.tile_count(), plan.workers(), context, [&](int64_t index, int worker) {
    const Task task = plan.tile(index);
    SpanTimer timer(context.trace, worker);
    multiply_exact_tile(prepared[task.problem], task, plan.isa(), scratch[worker], timer);
  });
}

}  // namespace nibblas
