#pragma once

#include "matmul/compute.h"
#include "matmul/kernels/kernels.h"
#include "nibblas/machine.h"

namespace nibblas {

struct KernelRow {
  const IntegerKernels& integers;
  const FloatKernels& floats;
  const RunKernel* bfloat16 = nullptr;

  /// For a floating-point compute type.
  const RunKernel& floating(Compute compute) const;
};

/// The kernels for one of supported_isas().
KernelRow kernels_for(Isa isa);

/// The operations per second of a compute type's dot-product instruction alone.
double measure_peak(Compute compute, const Context& context);

}  // namespace nibblas
