#pragma once

#include <cstdint>

#include "nibblas/machine.h"
#include "quantize/block_scales.h"
#include "quantize/recipe.h"
#include "quantize/transfer.h"

namespace nibblas {

/// Scales and rounds what read_values gave into one code per byte, by any recipe.
void encode_tile(Isa isa, const TileState& state, Format format, const Recipe& recipe,
                 const Values& values);

/// Rounds what read_values gave, unscaled, into one code per byte, as cast() does.
void cast_tile(Isa isa, const TileState& state, const Values& values, DType dtype, bool saturate);

}  // namespace nibblas
