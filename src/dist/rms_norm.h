#pragma once

#include "nibblas/dist/operators.h"

namespace nibblas::dist {

void check_norm(const RmsNorm& norm, const MutableTensorView& y);

/// Its bits are the same for every instruction set.
void rms_norm(const TensorView& y, const RmsNorm& norm, const Context& context);

}  // namespace nibblas::dist
