// Expands packed panels to the floating-point panels of kernels/run_kernel.h.
#pragma once

#include "matmul/packed.h"

namespace nibblas {

/// `depth` counts values, and is rounded up to a multiple of 8.
using ExpandValues = void (*)(const Matrix& kind, const PackedPanels& from, int depth, void* to);

/// `type` is float32, or bfloat16 where `isa` has that kernel. Extreme rows may come out wrong.
ExpandValues value_expander(Isa isa, const Matrix& kind, DType type);

/// What bounds the partial sums of a panel's rows.
struct RowSizes {
  double squares[kPanelRows];
  double unit[kPanelRows];  ///< At most the lowest set bit of any element.

  void clear();
};

/// Every value is exact in float64. The rows' sizes grow by these blocks.
using ExpandDoubles = void (*)(const Matrix& kind, const PackedPanels& from, int blocks, double* to,
                               RowSizes& sizes);

ExpandDoubles double_expander(Isa isa, const Matrix& kind);

}  // namespace nibblas
