// A fused call multiplies in parts. This is what concerns the whole: the tiling's limits, and the
// row in a profile.
#pragma once

#include <optional>
#include <span>

#include "nibblas/dist/operators.h"

namespace nibblas::dist {

/// Throws if matmul would refuse the options' tiling, for b or its matrices times as many rows of
/// a's kind as `group_sizes` gives. Returns it cut to their size, so that it suits any part too.
std::optional<Tiling> checked_tiling(const Operand& a, const Operand& b,
                                     std::span<const int64_t> group_sizes,
                                     const MatmulOptions& options, const Context& context);

/// Starts the call's row in a profile. This rank multiplies b by `rows` rows of a's kind.
void trace_product(Terms& terms, const Operand& a, const Operand& b, const TensorView& out,
                   int64_t rows, const MatmulOptions& options);

/// The same for a call that multiplies nothing.
void trace_move(Terms& terms, const Operand& x, const Operand& out);

}  // namespace nibblas::dist
