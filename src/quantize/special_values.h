// What NaN and infinity do to their blocks.
#pragma once

#include "quantize/buffers.h"
#include "quantize/recipe.h"

namespace nibblas {

/// Leaves no NaN in `values` or `largest`. A block that must become NaN is cleared, and its largest
/// magnitude is set to -0 as a mark.
void settle_special_values(const TileState& state, const Recipe& recipe);

/// Gives the marked blocks a NaN in `scales`.
void mark_nan_blocks(const TileState& state, Format format);

}  // namespace nibblas
