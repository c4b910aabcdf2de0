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

/// The input that the next tile will probably read, to be fetched while this one is encoded.
struct Lookahead {
  uintptr_t address;
  int64_t row_bytes;
  int element_bytes;
};

/// `start` is the tile's own first element.
inline Lookahead look_ahead(const TileState& state, const uint8_t* start, int element_bytes) {
  const Tile& tile = state.tile;
  const int64_t row_bytes = state.grid.rows().dense * element_bytes;
  const bool wraps = tile.columns.end() == state.grid.columns().extent;
  const int64_t step = wraps ? tile.rows.size * row_bytes - tile.columns.begin * element_bytes
                             : tile.columns.size * element_bytes;
  return {reinterpret_cast<uintptr_t>(start) + step, row_bytes, element_bytes};
}

/// Widens the tile into `values`, and fills the rest of each row with zeros. It may use `factors`.
void read_values(Isa isa, const TileState& state, const TensorView& dense);

/// Copies `values`, which here holds the dense tensor's own type, to it, whatever its strides.
void write_values(Isa isa, const TileState& state, const MutableTensorView& dense);

/// Stores `codes`, one per byte, and leaves that buffer changed. 4-bit codes are paired.
void write_codes(Isa isa, const TileState& state, const MutableTensorView& codes);

}  // namespace nibblas
