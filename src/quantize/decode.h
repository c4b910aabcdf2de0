#pragma once

#include <optional>

#include "nibblas/machine.h"
#include "quantize/block_scales.h"

namespace nibblas {

struct Scaled {
  std::optional<Format> format = {};  ///< If set, values are multiplied by the tile's factors.
  Products products = Products::anything;

  Factors factors(const TileState& state, int64_t row) const {
    static constexpr float kOne[16] = {1};  // as long as a vector
    return format ? row_factors(state, *format, row) : Factors{kOne, 31};
  }
};

/// Decodes a tile of `codes` into `out`.
void decode_tile(Isa isa, const TileState& state, const TensorView& codes, const Scaled& scaled,
                 const MutableTensorView& out);

/// Rounds a tile of `x` into the grid's second tensor, which is dense too.
void narrow_tile(Isa isa, const TileState& state, const TensorView& x,
                 const MutableTensorView& out);

}  // namespace nibblas
