#pragma once

#include "core/span_timer.h"
#include "matmul/exact/scratch.h"
#include "matmul/problem.h"

namespace nibblas {

/// Computes and stores one tile of an MXFP4 x MXFP4 product, exactly.
void multiply_exact_tile(const Problem& problem, const Task& task, Isa isa,
                         const ExactScratch& scratch, SpanTimer& timer);

}  // namespace nibblas
