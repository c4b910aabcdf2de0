#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"

namespace nibblas {

/// Zeroes the scales that the layout adds to fill its last groups.
void clear_scale_padding(const MutableBlockView& view, const Context& context);

}  // namespace nibblas
