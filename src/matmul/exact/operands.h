#pragma once

#include "matmul/exact/expand.h"
#include "matmul/kernel_table.h"
#include "matmul/problem.h"

namespace nibblas {

/// A problem's operands as one instruction set's kernel takes them.
struct ExactOperands {
  ExactOperands(const Problem& problem, Isa isa)
      : isa(isa),
        kernel(int8_kernel(isa)),
        a(problem.a),
        b(problem.b),
        expand_a(isa, kernel, a.matrix.format, Side::left),
        expand_b(isa, kernel, b.matrix.format, Side::right),
        blocks{0, a.matrix.blocks()},
        exponent(describe(a.matrix.format).element.unit_exponent() +
                 describe(b.matrix.format).element.unit_exponent() - 2 * kE8M0Bias) {}

  Isa isa;
  const Int8Kernel& kernel;
  const Source& a;
  const Source& b;
  Expander expand_a;
  Expander expand_b;
  Range blocks;
  int exponent;  ///< A dot product of 1 under two scale bytes of 0 means 2^exponent.
};

}  // namespace nibblas
