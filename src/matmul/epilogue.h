#pragma once

#include "matmul/problem.h"
#include "nibblas/machine.h"

namespace nibblas {

/// Applies the global scales and the epilogue to `sums`, in place, and stores them in the output.
void run_epilogue(Isa isa, const Problem& problem, const Sums& sums);

}  // namespace nibblas
