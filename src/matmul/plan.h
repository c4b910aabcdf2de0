#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "matmul/problem.h"
#include "nibblas/context.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// Scratch memory never exceeds kSharedScratch plus kScratchPerThread for each thread.
inline constexpr int64_t kSharedScratch = int64_t{256} << 20;
inline constexpr int64_t kScratchPerThread = int64_t{2} << 20;

/// Rectangles of output cut into an ordered list of tiles. A plan holds no pointers: it can be run
/// again on any problems of the same shapes.
class Plan {
 public:
  /// `depth` is the largest K among the problems. Throws ValueError if `tiling` is not legal.
  Plan(std::span<const Task> rectangles, int64_t depth, const std::optional<Tiling>& tiling,
       const Context& context);

  Isa isa() const { return isa_; }
  int workers() const { return workers_; }
  /// No larger than the rectangles need.
  const Tiling& tiling() const { return tiling_; }
  int64_t depth() const { return depth_; }
  int64_t scratch_per_worker() const { return scratch_per_worker_; }

  int64_t tile_count() const { return regions_.empty() ? 0 : regions_.back().end; }
  Task tile(int64_t index) const;

 private:
  struct Region {
    Task rectangle;
    int64_t end;  // the number of tiles in this region and those before it
  };

  Isa isa_;
  int workers_;
  Tiling tiling_;
  int64_t depth_;
  int64_t scratch_per_worker_;
  std::vector<Region> regions_;
};

}  // namespace nibblas
