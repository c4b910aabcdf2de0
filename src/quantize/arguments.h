// The checks that the operators make on their views, on the CPU and the GPU alike.
#pragma once

#include "nibblas/block_tensor.h"

namespace nibblas {

void check_quantize(const TensorView& x, const MutableBlockView& out);
void check_dequantize(const BlockView& x, const MutableTensorView& out);

/// All but the codes. Returns any global scale of `x`, repeated so that it permutes to that of
/// `out`.
TensorView check_permute(const BlockView& x, const Dims& axes, const MutableBlockView& out);

}  // namespace nibblas
