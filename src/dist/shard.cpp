#include "nibblas/dist/shard.h"

#include <algorithm>

#include "core/check.h"

namespace nibblas::dist {

Interval shard(int64_t length, int ranks, int rank, int64_t step) {
  if (length < 0 || step < 1) fail("cannot shard a length of {} in steps of {}", length, step);
  if (rank < 0 || rank >= ranks) fail("there is no rank {} among {}", rank, ranks);
  const int64_t steps = length / step + (length % step != 0 ? 1 : 0);
  const auto start = [&](int64_t index) {
    const int64_t before = index * (steps / ranks) + std::min(index, steps % ranks);
    return before == steps ? length : before * step;
  };
  return {start(rank), start(rank + 1)};
}

}  // namespace nibblas::dist
