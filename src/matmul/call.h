#pragma once

#include <vector>

#include "matmul/problem.h"
#include "matmul/stack.h"

namespace nibblas {

/// How every part of a problem moves along one axis of a call. The planes' steps count bytes.
struct CallAxis {
  int64_t extent = 1;
  StackStep a = {};
  StackStep b = {};
  int64_t bias = 0;
  int64_t residual = 0;
  int64_t out = 0;
};

/// A checked call: its first problem, and the axes along which the others lie, outermost first.
struct Call {
  Problem first;
  std::vector<CallAxis> axes;
};

void advance(Problem& problem, const CallAxis& axis, int64_t count);

/// Columns are padded to 16 and rows are not, so a product of few columns runs transposed. Every
/// kernel's arithmetic treats A and B alike.
void transpose_if_narrow(Problem& problem);

/// Batch axes that only repeat B become more rows, where the strides allow.
Call check_batched_call(const Operand& a, const Operand& b, const MutableTensorView& out,
                        const MatmulOptions& options, Isa isa);

/// Its one axis runs over the groups, and moves only B and the bias.
Call check_grouped_call(const Operand& a, const Operand& b, const MutableTensorView& out,
                        const MatmulOptions& options, Isa isa);

/// Checks the groups of such a call, and leaves out the empty ones.
std::vector<Problem> problems_of(const Call& call, const Groups& groups);

}  // namespace nibblas
