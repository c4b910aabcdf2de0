// The default is timed twice in every batch. That takes the machine's drift out of the ratios, and
// the gap between its two times is the noise.

#include "tune/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/integer.h"
#include "core/sort.h"

namespace nibblas {
namespace {

constexpr int64_t kLargestBatch = 8;
/// A short search takes smaller batches, so that its first times still guide the later ones.
constexpr int64_t kFewestBatches = 4;
constexpr size_t kFinalists = 5;
/// A default this much slower than before means that something else ran, which favours other
/// tilings.
constexpr double kDisturbed = 1.12;
constexpr double kLeastMargin = 0.01;
/// Without a final round, the best of many times is partly luck.
constexpr double kUnconfirmedMargin = 0.05;

class Search {
 public:
  Search(std::vector<Candidate> candidates, const Stopwatch& stopwatch)
      : untried_(std::move(candidates)), stopwatch_(stopwatch) {}

  SearchResult run(int64_t count) {
    count = std::min(count, std::ssize(untried_));
    const int64_t batch = std::min(ceil_div(count, kFewestBatches), kLargestBatch);
    try {
      calmest_ = result_.default_seconds =
          stopwatch_.time(std::vector<std::optional<Tiling>>(1), false)[0];
      for (int64_t done = 0, size = 0;
           (size = std::min({stopwatch_.advance(size), batch, count - done})) > 0; done += size) {
        try_batch(size);
      }
      if (const std::vector<size_t> finalists = fastest(kFinalists); !finalists.empty()) {
        const double noise = time(finalists, true);
        choose(finalists, std::max(noise, kLeastMargin));
      }
    } catch (const SearchStopped&) {
      result_.was_stopped = true;
      choose(fastest(1), std::max(worst_noise_, kUnconfirmedMargin));
    }
    return result_;
  }

 private:
  void try_batch(int64_t size) {
    reorder_untried();
    std::vector<Trial>& trials = result_.trials;
    std::vector<size_t> batch;
    const size_t before = trials.size();
    try {
      for (int64_t i = 0; i < size; ++i) {
        if (stopwatch_.check(untried_[i].tiling)) batch.push_back(trials.size());
        trials.push_back({untried_[i].tiling});
      }
      worst_noise_ = std::max(worst_noise_, time(batch, false));
    } catch (const SearchStopped&) {
      trials.resize(before);
      throw;
    }
    for (int64_t i = 0; i < size; ++i) estimates_.push_back(untried_[i].estimate);
    untried_.erase(untried_.begin(), untried_.begin() + size);
  }

  /// Corrects each estimate by the errors that the model made on the tilings near it. Those far
  /// from any that was timed get the benefit of the doubt.
  void reorder_untried() {
    constexpr double kDoubt = 0.03;
    constexpr double kPrior = 0.05;
    std::vector<std::pair<Tiling, double>> errors;
    double mean = 0;
    for (size_t i = 0; i < estimates_.size(); ++i) {
      const Trial& trial = result_.trials[i];
      if (trial.ratio > 0)
        mean += errors.emplace_back(trial.tiling, std::log(trial.ratio / estimates_[i])).second;
    }
    if (errors.empty()) return;
    mean /= static_cast<double>(errors.size());

    std::vector<std::pair<double, Candidate>> scored;
    for (const Candidate& candidate : untried_) {
      double weights = kPrior;
      double error = 0;
      for (const auto& [tiling, known] : errors) {
        const double weight = std::exp(-2 * distance(candidate.tiling, tiling));
        weights += weight;
        error += weight * (known - mean);
      }
      scored.emplace_back(
          std::log(candidate.estimate) + error / weights - kDoubt * std::sqrt(kPrior / weights),
          candidate);
    }
    sort_stably(scored, [](const auto& one) { return one.first; });
    std::ranges::transform(scored, untried_.begin(), [](const auto& one) { return one.second; });
  }

  /// Times these trials, and returns the noise.
  double time(const std::vector<size_t>& batch, bool is_final) {
    std::vector<std::optional<Tiling>> tilings(1);
    for (const size_t index : batch) tilings.emplace_back(result_.trials[index].tiling);
    tilings.emplace_back();
    std::vector<double> seconds;
    double usual = 0;
    for (int tries = is_final ? 4 : 2; tries > 0; --tries) {
      seconds = stopwatch_.time(tilings, is_final);
      usual = (seconds.front() + seconds.back()) / 2;
      if (usual <= kDisturbed * calmest_) break;
    }
    calmest_ = std::min(calmest_, usual);
    for (size_t i = 0; i < batch.size(); ++i) {
      result_.trials[batch[i]].seconds = seconds[i + 1];
      result_.trials[batch[i]].default_seconds = usual;
    }
    set_ratios(usual);
    return std::abs(seconds.front() - seconds.back()) / usual;
  }

  /// A disturbance may hit the default and spare a case, which must not then seem faster than it
  /// ran. A calm batch can reveal that an earlier one was disturbed, so all are set again.
  void set_ratios(double latest_default) {
    const double limit = kDisturbed * calmest_;
    result_.default_seconds = std::min(latest_default, limit);
    result_.disturbed = 0;
    for (Trial& trial : result_.trials) {
      if (trial.seconds > 0) trial.ratio = trial.seconds / std::min(trial.default_seconds, limit);
      result_.disturbed += trial.default_seconds > limit ? 1 : 0;
    }
  }

  std::vector<size_t> fastest(size_t count) const {
    std::vector<size_t> indices(result_.trials.size());
    std::iota(indices.begin(), indices.end(), 0);
    const auto ratio = [&](size_t index) { return result_.trials[index].ratio; };
    std::erase_if(indices, [&](size_t index) { return ratio(index) == 0; });
    sort_stably(indices, ratio);
    indices.resize(std::min(indices.size(), count));
    return indices;
  }

  void choose(const std::vector<size_t>& indices, double margin) {
    result_.margin = margin;
    double to_beat = 1 - margin;
    for (const size_t index : indices) {
      if (result_.trials[index].ratio >= to_beat) continue;
      to_beat = result_.trials[index].ratio;
      result_.winner = index;
    }
  }

  std::vector<Candidate> untried_;
  const Stopwatch& stopwatch_;
  SearchResult result_;
  std::vector<double> estimates_;  // for each trial
  double calmest_ = 0;             // the default's least time in any batch
  double worst_noise_ = 0;
};

}  // namespace

SearchResult search(std::vector<Candidate> candidates, int64_t count, const Stopwatch& stopwatch) {
  return Search(std::move(candidates), stopwatch).run(count);
}

}  // namespace nibblas
