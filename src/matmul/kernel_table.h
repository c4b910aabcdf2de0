#pragma once

#include "matmul/kernels/kernel.h"
#include "nibblas/machine.h"

namespace nibblas {

/// The kernel for one of supported_isas().
const Int8Kernel& int8_kernel(Isa isa);

}  // namespace nibblas
