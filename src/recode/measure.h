#pragma once

#include "nibblas/recode.h"

namespace nibblas {

/// Both are contiguous float32, of one shape.
Deviation measure_deviation(const TensorView& input, const TensorView& result,
                            const Context& context);

}  // namespace nibblas
