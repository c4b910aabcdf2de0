#pragma once

#include "matmul/kernels/exact_kernel.h"
#include "matmul/kernels/run_kernel.h"

namespace nibblas {

/// The kernels on one dot product of bytes.
struct IntegerKernels {
  ExactKernel exact;
  RunKernel runs_of_16;
  RunKernel runs_of_32;
  RunKernel runs_of_64;
};

struct FloatKernels {
  RunKernel float32;
  RunKernel float64;
};

extern const IntegerKernels kPortableIntegers;
extern const IntegerKernels kAvx2Integers;
extern const IntegerKernels kAvxVnniIntegers;
extern const IntegerKernels kAvx512Integers;
extern const IntegerKernels kNeonIntegers;

extern const FloatKernels kPortableFloats;
extern const FloatKernels kAvx2Floats;
extern const FloatKernels kAvx512Floats;

extern const RunKernel kAvx512Bfloat16;

}  // namespace nibblas
