#pragma once

#include <functional>
#include <vector>

namespace nibblas {

struct Timing {
  double best = 0;    ///< Seconds.
  double median = 0;  ///< Seconds.
  int runs = 0;
};

struct TimingBudget {
  double seconds = 1;  ///< For each job.
  int min_runs = 3;
};

/// Times each job after a warm-up. The jobs take turns, so that a change in the machine's speed
/// reaches them all alike.
std::vector<Timing> time_jobs(const std::vector<std::function<void()>>& jobs,
                              const TimingBudget& budget = {});

}  // namespace nibblas
