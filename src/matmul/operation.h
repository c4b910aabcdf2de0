#pragma once

#include "matmul/plan.h"

namespace nibblas {

/// A checked matmul as a profile lists it.
Operation describe_matmul(std::string_view name, const Operand& a, const Operand& b,
                          const TensorView& out, const Problem& first, const Plan& plan);

}  // namespace nibblas
