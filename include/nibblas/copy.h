#pragma once

#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// Copies `x` to `out`, which has its shape and any strides. Elements of one dtype keep their bits.
/// Otherwise each is rounded once, as by cast(). Besides cast()'s pairs, it takes any two of that
/// function's types, and float64 with any of them; those go through a whole copy in float32.
void copy(const TensorView& x, const MutableTensorView& out, const Context& context = {});

}  // namespace nibblas
