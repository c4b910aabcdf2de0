// The steps of quantizing and dequantizing that work on one number per block.
#pragma once

#include <limits>

#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"
#include "quantize/buffers.h"
#include "quantize/recipe.h"
#include "quantize/transfer.h"

namespace nibblas {

/// Floats from one row of hif4's 16 groups to the next. The spare cache line keeps the rows out of
/// each other's sets.
inline int64_t group_pitch(const TileState& state) {
  return round_up(state.grid.block_count(state.tile), 16) + 16;
}

/// How many of hif4's groups hold elements, in whole pairs.
inline int used_groups(const TileState& state) {
  return state.grid.rows().blocked ? 2 * static_cast<int>(ceil_div(state.tile.rows.size, 8)) : 16;
}

/// The factors of one row of a tile, once choose_factors or load_scales has run.
inline Factors row_factors(const TileState& state, Format format, int64_t row) {
  const float* factors = state.buffers.factors;
  if (state.grid.rows().blocked)
    return {factors + (format == Format::hif4 ? row / 4 * group_pitch(state) : 0), 0};
  const int shift = format == Format::hif4 ? 2 : format == Format::nvfp4 ? 4 : 5;
  return {factors + (row * state.tile.pitch >> shift), shift};
}

/// Sets `largest`. Returns whether the tile is ordinary: each of those is zero, or from 2^-90
/// to `limit`, so that no subnormal value is within reach of a code.
bool find_maxima(Isa isa, const TileState& state, const Values& values,
                 float limit = std::numeric_limits<float>::max());

/// Sets `scales` from `largest`. hif4 gets its base scales alone.
void choose_scales(Isa isa, const TileState& state, const Recipe& recipe,
                   const MutableBlockView& out);

/// Sets the factors that bring the values into the codes' range. For hif4 it also completes
/// `scales`, and needs the values in their buffer if blocks run along the rows.
void choose_factors(Isa isa, const TileState& state, const Recipe& recipe, Format format);

void store_scales(Isa isa, const TileState& state, const MutableBlockView& out);

/// What is sure of a tile's codes times their factors.
enum class Products : uint8_t { anything, not_nan, bfloat16 };

/// Sets the factors that turn the tile's codes into values. Where hif4's blocks run down, that is
/// left to Hif4Blocks::spread_group.
Products load_scales(Isa isa, const TileState& state, const BlockView& x);

}  // namespace nibblas
