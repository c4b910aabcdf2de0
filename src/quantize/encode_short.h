#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"
#include "quantize/buffers.h"
#include "quantize/recipe.h"

namespace nibblas {

/// Whether quantize_short can stand in for the float32 steps.
bool has_short_path(const Recipe& recipe, DType input);

/// Quantizes a whole tile to an MX format in 16-bit lanes, which is several times faster. Returns
/// false, with the tile's output unfinished, if a block is not finite or lies at the ends of the
/// range.
bool quantize_short(Isa isa, const TileState& state, const TensorView& x, const Recipe& recipe,
                    const MutableBlockView& out);

}  // namespace nibblas
