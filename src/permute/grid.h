#pragma once

#include "nibblas/machine.h"
#include "permute/axes.h"

namespace nibblas {

/// Two nested loops that copy one element at a time.
struct Grid {
  const uint8_t* from;
  uint8_t* to;
  Axis inner;
  Axis outer;
  int64_t element_bytes;
  /// Clears the last nibble of each element.
  bool padded = false;
  /// If set, the outer loop's input offsets, in place of its stride.
  const int64_t* outer_offsets = nullptr;
};

using GridCopy = void (*)(const Grid&);

/// The loops for elements of this size.
GridCopy grid_copy(Isa isa, int64_t element_bytes);

}  // namespace nibblas
