#pragma once

#include <span>
#include <vector>

#include "matmul/problem.h"
#include "nibblas/context.h"

namespace nibblas {

struct Candidate {
  Tiling tiling;
  /// From estimate_call().
  double estimate = 0;
};

/// The legal tilings that are worth a thought, the most promising first. `problems` are one call's,
/// the largest first.
std::vector<Candidate> list_candidates(std::span<const Problem> problems, const Context& context);

/// 0 for the same tiling, and about 1 for each size that is doubled or choice that differs.
double distance(const Tiling& a, const Tiling& b);

}  // namespace nibblas
