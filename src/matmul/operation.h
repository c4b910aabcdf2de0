#pragma once

#include "formats/traced_call.h"
#include "matmul/plan.h"

namespace nibblas {

TracedTensor traced(const Operand& operand);

/// A checked matmul as a profile lists it.
Operation describe_matmul(std::string_view name, const Operand& a, const Operand& b,
                          const TensorView& out, const Problem& first, const Plan& plan);

}  // namespace nibblas
