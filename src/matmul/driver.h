#pragma once

#include <span>

#include "matmul/plan.h"
#include "matmul/problem.h"
#include "nibblas/context.h"

namespace nibblas {

/// Computes the plan's tiles. Every matmul runs through here. Afterwards the problems may point
/// into scratch memory that is gone.
void run(const Plan& plan, std::span<Problem> problems, const Context& context);

}  // namespace nibblas
