// Moves a tile between the caller's strided tensors and a worker's buffers, whose rows are
// TileGrid::pitch() elements apart.
#pragma once

#include <cstdint>

#include "nibblas/machine.h"
#include "nibblas/tensor.h"
#include "quantize/buffers.h"

namespace nibblas {

/// The address of element `offset`, which is even if elements have 4 bits.
template <class Void>
auto* element_address(const BasicTensorView<Void>& view, int64_t offset) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const uint8_t, uint8_t>;
  return static_cast<Byte*>(view.data) + offset * storage_bits(view.dtype) / 8;
}

/// Widens the tile into `values`, and fills the rest of each row with zeros. It may use `factors`.
void read_values(Isa isa, const TileState& state, const TensorView& dense);

/// Copies `values`, which here holds the dense tensor's own type, to it, whatever its strides.
void write_values(const TileState& state, const MutableTensorView& dense);

/// Stores `codes`, one per byte, and leaves that buffer changed. 4-bit codes are paired.
void write_codes(Isa isa, const TileState& state, const MutableTensorView& codes);

}  // namespace nibblas
