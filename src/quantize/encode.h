#pragma once

#include <cstdint>

#include "nibblas/machine.h"
#include "quantize/block_scales.h"
#include "quantize/recipe.h"
#include "quantize/transfer.h"

namespace nibblas {

/// Scales and rounds the tile's values into one code per byte.
void encode_tile(Isa isa, const TileState& state, Format format, const Recipe& recipe,
                 const Lookahead& next);

/// Rounds the tile's values, unscaled, into one code per byte, as cast() does.
void cast_tile(Isa isa, const TileState& state, DType dtype, bool saturate);

}  // namespace nibblas
