#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "quantize/buffers.h"

// Each function fills a contiguous tensor of nvfp4's global scales.
namespace nibblas {

/// From one value or one for each. Throws if any is unusable.
void copy_global_scales(const TensorView& given, const MutableTensorView& to,
                        const Context& context);

/// From the largest finite magnitude that each covers, in a pass of its own over `x`.
void measure_global_scales(const TensorView& x, const MutableTensorView& to,
                           const Context& context);

/// The same for one tile's rows, where the grid has a global scale per row. It follows find_maxima,
/// whose result is `ordinary`.
void measure_row_scales(Isa isa, const TileState& state, const TensorView& x, bool ordinary,
                        const MutableTensorView& to);

}  // namespace nibblas
