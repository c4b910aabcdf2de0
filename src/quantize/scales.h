#pragma once

#include <functional>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "quantize/part.h"

namespace nibblas {

/// Calls use(blocks), or gives it a plain copy of their scales, which is converted before it is
/// read or after it is written.
void with_plain_scales(const BlockView& blocks, Flow flow, const Context& context,
                       const std::function<void(const BlockView&)>& use);

}  // namespace nibblas
