// 4-bit codes under one-byte scales have only 256 x 16 values, so a large tensor's are worked out
// once and then looked up.
#pragma once

#include <cstdint>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "quantize/buffers.h"

namespace nibblas {

class ValueTables {
 public:
  /// Whether tables can decode this grid, and repay being made.
  static bool serve(const TileGrid& grid, const BlockView& x, DType dtype);

  ValueTables(const BlockView& x, DType dtype, Isa isa);

  void decode(const TileState& state, const BlockView& x, const MutableTensorView& out) const;

 private:
  /// By scale byte: the low bytes of the 16 codes' values, and their high bytes.
  alignas(16) uint8_t bytes_[256][2][16];
};

}  // namespace nibblas
