// QuantMatmulV5's T-CG mode: FP8 activations, and FP4 weights with a 16-bit scale for every 32.
#pragma once

#include "argument.h"

namespace nibblas::aclnn {

/// `x1` is [M, K], `x2` is [N, K] and `x2_scale` is [N, K / 32], after any transposeX flag.
void plan_per_group(const Argument& x1, const Argument& x2, const Argument& x2_scale,
                    const Argument& y_scale, const Argument& out, Steps& steps);

}  // namespace nibblas::aclnn
