#pragma once

#include <cstdint>

#include "nibblas/machine.h"
#include "quantize/buffers.h"

namespace nibblas {

/// Raises each global scale's bits, atomically, to those of the largest finite magnitude that it
/// covers in this tile of `x`.
void raise_global_maxima(Isa isa, const TileState& state, const TensorView& x, uint32_t* maxima);

}  // namespace nibblas
