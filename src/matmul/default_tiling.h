#pragma once

#include "matmul/problem.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// The most scratch memory that each of this many threads may use for its tiles.
int64_t scratch_allowed_per_worker(int workers);

/// Roughly one thread's time for the whole problem.
double estimate_nanoseconds(const Problem& problem);

/// The tiling for a problem that `sharing` of the call's `workers` threads will work on at once.
Tiling choose_tiling(const Problem& problem, Isa isa, int sharing, int workers);

/// The tiling, no larger than the problem needs.
Tiling fitted(Tiling tiling, const Problem& problem);

/// The shortest multiple of `step` that cuts `length` into at most `pieces`.
int64_t piece_length(int64_t length, int64_t pieces, int64_t step);

/// K panels whose lengths lie between two multiples of this run as the longer one.
int64_t depth_step(const Problem& problem, Isa isa);

}  // namespace nibblas
