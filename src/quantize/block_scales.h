// The steps of quantizing and dequantizing that work on one number per block.
#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"
#include "quantize/buffers.h"
#include "quantize/recipe.h"

namespace nibblas {

/// The factors of one row of a tile, once choose_scales or load_scales has run.
inline Factors row_factors(const TileState& state, Format format, int64_t row) {
  const float* factors = state.buffers.factors;
  const int64_t pitch = state.grid.pitch();
  if (state.grid.rows().blocked)
    return {factors + (format == Format::hif4 ? row / 4 * pitch : 0), 0};
  const int shift = format == Format::hif4 ? 0 : format == Format::nvfp4 ? 4 : 5;
  return {factors + (row * pitch >> shift), shift};
}

/// From the tile's values: stores their scales in `out`, and sets the factors that bring the values
/// into the codes' range. Afterwards no value is NaN.
void choose_scales(Isa isa, const TileState& state, const Recipe& recipe,
                   const MutableBlockView& out);

/// Sets the factors that turn the tile's codes into values. Returns whether they are sure to give
/// numbers that bfloat16 holds.
bool load_scales(Isa isa, const TileState& state, const BlockView& x);

}  // namespace nibblas
