#pragma once

#include <optional>

#include "nibblas/machine.h"
#include "quantize/block_scales.h"

namespace nibblas {

/// Decodes a tile of `codes` into `out`. With a format, it is multiplied by the tile's factors.
void decode_tile(Isa isa, const TileState& state, const TensorView& codes,
                 std::optional<Format> format, const MutableTensorView& out);

/// Rounds a tile of float32 values into the grid's second tensor.
void narrow_tile(Isa isa, const TileState& state, const MutableTensorView& out);

}  // namespace nibblas
