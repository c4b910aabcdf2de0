#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"
#include "quantize/buffers.h"
#include "quantize/recipe.h"
#include "quantize/transfer.h"

namespace nibblas {

/// Whether encode_short can stand in for choose_factors, encode_tile and write_codes.
bool has_short_path(const Recipe& recipe);

/// Encodes an ordinary tile into `out.codes` in 16-bit and 8-bit lanes, which is several times
/// faster.
void encode_short(Isa isa, const TileState& state, const Values& values, const Recipe& recipe,
                  const MutableBlockView& out);

}  // namespace nibblas
