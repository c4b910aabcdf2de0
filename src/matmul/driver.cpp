#include "matmul/driver.h"

#include <vector>

#include "core/memory.h"
#include "core/parallel.h"
#include "matmul/tile_worker.h"

namespace nibblas {
namespace {

struct Staged {
  Source* source;
  Survey survey;
};

/// The operands to pack once, ahead of the tiles: those of few bits that several tiles read, as far
/// as they fit. Tiles pack their own part of the others.
std::vector<Staged> choose_staged(const Plan& plan, std::span<Problem> problems, int64_t& bytes) {
  // The slack covers rounding to huge pages and the allocator's alignment.
  const int64_t limit = kSharedScratch + plan.workers() * kScratchPerThread - (int64_t{8} << 20);
  std::vector<Staged> staged;
  for (const Plan::Region& region : plan.regions()) {
    Problem& problem = problems[region.problem];
    const auto consider = [&](Source& source, int64_t readers) {
      const Matrix& matrix = source.matrix;
      if (source.packed || readers < 3 || matrix.format == nullptr) return;
      const int64_t size = PackedPanels::bytes(matrix, matrix.rows, blocks_of(matrix));
      if (bytes + size > limit) return;
      staged.push_back({&source, survey_for(problem.compute, problem.a.matrix, problem.b.matrix)});
      bytes += size;
    };
    if (region.tiling.m > kThinRows) consider(problem.a, ceil_div(region.n, region.tiling.n));
    consider(problem.b, ceil_div(region.m, region.tiling.m));
  }
  return staged;
}

struct alignas(kCacheLine) Worker {
  const Plan::Region* region = nullptr;
  std::optional<TileWorker> tiles;
};

}  // namespace

void run(const Plan& plan, std::span<Problem> problems, const Context& context) {
  if (plan.tile_count() == 0) return;
  int64_t bytes = plan.workers() * plan.scratch_per_worker();
  const std::vector<Staged> staged = choose_staged(plan, problems, bytes);

  const Workspace workspace(bytes);
  Arena arena(workspace.data());
  auto* scratch = arena.take<uint8_t>(plan.workers() * plan.scratch_per_worker());
  for (const auto& [source, survey] : staged) {
    const Matrix& matrix = source->matrix;
    source->pack_into(PackedPanels::take(arena, matrix, matrix.rows, blocks_of(matrix)), survey,
                      plan.isa(), context);
  }

  std::vector<Worker> workers(plan.workers());
  const Range tiles{0, plan.tile_count()};
  const int64_t step = plan.tiles_at_once();
  parallel_for(ceil_div(tiles.size, step), plan.workers(), context, [&](int64_t piece, int number) {
    SpanTimer timer(context.trace, number);
    Worker& worker = workers[number];
    const Range own = tiles.piece(piece, step);
    for (int64_t index = own.begin; index < own.end(); ++index) {
      if (worker.region == nullptr || index >= worker.region->end) {
        worker.region = index > own.begin ? worker.region + 1 : &plan.region_of(index);
        const Problem& problem = problems[worker.region->problem];
        if (!worker.tiles || !worker.tiles->take_over(problem)) {
          worker.tiles.emplace(problem, worker.region->tiling, plan.isa(),
                               scratch + number * plan.scratch_per_worker());
        }
      }
      const Task task = Plan::tile(*worker.region, index);
      worker.tiles->run(task.rows, task.columns, timer);
    }
  });
}

}  // namespace nibblas
