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

/// Problems cut into an ordered list of tiles, the largest problem first so that the threads finish
/// together. A plan holds no pointers: it can be run again on problems of the same kinds and
/// shapes.
class Plan {
 public:
  /// Throws ValueError if `tiling` is not legal.
  Plan(std::span<const Problem> problems, const std::optional<Tiling>& tiling,
       const Context& context);

  /// One problem's tiles.
  struct Region {
    int64_t problem;
    int64_t m;
    int64_t n;
    Tiling tiling;  ///< No larger than the problem needs.
    int64_t end;    ///< The number of tiles in this region and those before it.
  };

  Isa isa() const { return isa_; }
  int workers() const { return workers_; }
  int64_t scratch_per_worker() const { return scratch_per_worker_; }
  std::span<const Region> regions() const { return regions_; }

  int64_t tile_count() const { return regions_.empty() ? 0 : regions_.back().end; }
  /// How many neighbours a thread takes together. Tiny tiles cost less than dealing them out.
  int64_t tiles_at_once() const { return tiles_at_once_; }
  const Region& region_of(int64_t tile) const;
  static Task tile(const Region& region, int64_t index);

 private:
  Isa isa_;
  int workers_;
  int64_t scratch_per_worker_ = 0;
  int64_t tiles_at_once_ = 1;
  std::vector<Region> regions_;
};

/// A `given` tiling comes before a `tuned` one, and the default stands in for a tuned one that does
/// not fit.
Plan make_plan(std::span<const Problem> problems, const std::optional<Tiling>& given,
               const std::optional<Tiling>& tuned, const Context& context);

}  // namespace nibblas
