#pragma once

#include <cstdint>

#include "nibblas/machine.h"
#include "quantize/block_scales.h"
#include "quantize/recipe.h"

namespace nibblas {

/// The input that the next tile will probably read, to be fetched while this one is encoded.
struct Lookahead {
  uintptr_t address;
  int64_t row_bytes;
  int element_bytes;
};

/// Scales and rounds the tile's values into one code per byte.
void encode_tile(Isa isa, const TileState& state, Format format, const Recipe& recipe,
                 const Lookahead& next);

/// Rounds the tile's values, unscaled, into one code per byte, as cast() does.
void cast_tile(Isa isa, const TileState& state, DType dtype, bool saturate);

}  // namespace nibblas
