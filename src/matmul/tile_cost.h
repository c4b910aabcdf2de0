#pragma once

#include <span>

#include "matmul/problem.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// A number that grows with the time that one call takes under this tiling. It only ranks tilings.
double estimate_call(std::span<const Problem> problems, const Tiling& tiling, int workers);

}  // namespace nibblas
