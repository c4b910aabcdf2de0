#pragma once

#include <vector>

#include "ascend/costs.h"
#include "ascend/schedule.h"

namespace nibblas::ascend {

/// What the cores of one wave ask of L2 and memory together.
struct Wave {
  double read_bytes = 0;
  double missed_bytes = 0;
  /// What the hungriest core reads.
  double most_bytes = 0;
  /// The time that each shared part needs for the wave, in cycles.
  double l2_cycles = 0;
  double memory_cycles = 0;
  double lockstep_cycles = 0;
};

std::vector<Wave> trace_traffic(const Kernel& kernel, const Schedule& schedule, const Feed& a,
                                const Feed& b);

/// How long a core's copies of `bytes` take in this wave, if alone they take `cycles`.
double contended_cycles(const Constants& constants, const Wave& wave, double bytes, double cycles);

}  // namespace nibblas::ascend
