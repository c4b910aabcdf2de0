#pragma once

#include "matmul/kernels/kernels.h"
#include "nibblas/machine.h"

namespace nibblas {

struct KernelRow {
  const IntegerKernels& integers;
  const FloatKernels& floats;
  const RunKernel* bfloat16 = nullptr;
};

/// The kernels for one of supported_isas().
KernelRow kernels_for(Isa isa);

}  // namespace nibblas
