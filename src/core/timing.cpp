#include "nibblas/timing.h"

#include <algorithm>
#include <chrono>

namespace nibblas {
namespace {

constexpr double kShortestSample = 20e-6;  // reading the clock stays under 0.5% of this
constexpr int kTurns = 5;

double time_calls(const std::function<void()>& job, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) job();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Series {
  int calls_per_sample = 1;
  double elapsed = 0;
  std::vector<double> samples;
};

Series warm_up(const std::function<void()>& job) {
  Series series;
  if (time_calls(job, 1) > 1000 * kShortestSample) return series;
  while (time_calls(job, series.calls_per_sample) < kShortestSample) series.calls_per_sample *= 2;
  return series;
}

}  // namespace

std::vector<Timing> time_jobs(const std::vector<std::function<void()>>& jobs,
                              const TimingBudget& budget) {
  std::vector<Series> all(jobs.size());
  std::ranges::transform(jobs, all.begin(), warm_up);

  const int min_runs = std::max(budget.min_runs, 1);
  for (int turn = 1; turn <= kTurns; ++turn) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      Series& series = all[i];
      while (series.elapsed * kTurns < budget.seconds * turn ||
             std::ssize(series.samples) * kTurns < int64_t{min_runs} * turn) {
        const double seconds = time_calls(jobs[i], series.calls_per_sample);
        series.elapsed += seconds;
        series.samples.push_back(seconds / series.calls_per_sample);
      }
    }
  }

  std::vector<Timing> timings;
  for (Series& series : all) {
    std::vector<double>& samples = series.samples;
    std::ranges::sort(samples);
    const double median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
    timings.push_back({samples.front(), median, static_cast<int>(samples.size())});
  }
  return timings;
}

}  // namespace nibblas
