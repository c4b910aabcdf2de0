// Which candidates to time, and which one wins. It knows nothing of matmul, so that it can be
// tested on made-up times.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tune/candidates.h"

namespace nibblas {

/// What a Stopwatch throws to end the search with what it has.
struct SearchStopped {};

struct Stopwatch {
  /// Whether the tiling gives the right bits.
  std::function<bool(const Tiling&)> check;
  /// The median seconds of each, timed in turns. No tiling means the default.
  std::function<std::vector<double>(std::span<const std::optional<Tiling>>, bool is_final)> time;
  /// Told how many more candidates are done. It returns how many the next batch may hold.
  std::function<int64_t(int64_t done)> advance;
};

struct Trial {
  Tiling tiling;
  /// Its time over the default's in the same batch, or over the default's undisturbed time if that
  /// is much less. 0 if its result was wrong.
  double ratio = 0;
  /// Its median, and the default's in the same batch.
  double seconds = 0;
  double default_seconds = 0;
};

struct SearchResult {
  /// 0 if the search was stopped before even that was measured.
  double default_seconds = 0;
  std::vector<Trial> trials;
  /// Unset if the default stays.
  std::optional<size_t> winner;
  /// The share of the default's time that a winner had to save.
  double margin = 0;
  /// The trials whose times stand although something else slowed the default beside them.
  int64_t disturbed = 0;
  bool was_stopped = false;
};

/// Times at most `count` of the candidates, which come with the most promising first.
SearchResult search(std::vector<Candidate> candidates, int64_t count, const Stopwatch& stopwatch);

}  // namespace nibblas
