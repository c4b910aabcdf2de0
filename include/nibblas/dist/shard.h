#pragma once

#include <cstdint>

namespace nibblas::dist {

/// The indices [begin, end).
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }

  friend bool operator==(const Interval&, const Interval&) = default;
};

/// One rank's part of `length` indices, cut at multiples of `step`: the block size, along K. The
/// parts cover every index, and the first ones are longer by at most one step.
Interval shard(int64_t length, int ranks, int rank, int64_t step = 1);

}  // namespace nibblas::dist
