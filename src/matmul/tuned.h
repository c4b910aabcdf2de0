#pragma once

#include <optional>

#include "matmul/problem.h"
#include "nibblas/tuning_table.h"

namespace nibblas {

/// For groups, `whole` has the rows of them all.
TuningKey tuning_key(const Operand& a, const Operand& b, const Problem& whole, int64_t groups,
                     const Context& context);

TuningTable& tuning_table(const Context& context);

std::optional<Tiling> tuned_tiling(const Operand& a, const Operand& b, const Problem& whole,
                                   int64_t groups, const Context& context);

}  // namespace nibblas
