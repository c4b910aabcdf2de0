// Parts of a tensor, in the same memory.
#pragma once

#include <cstdint>

#include "nibblas/block_tensor.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// Indices [begin, end) of one axis. Throws ValueError if they would start inside a byte, a block,
/// or a group of the scale layout.
TensorView slice(const TensorView& view, int axis, int64_t begin, int64_t end);
MutableTensorView slice(const MutableTensorView& view, int axis, int64_t begin, int64_t end);
BlockView slice(const BlockView& view, int axis, int64_t begin, int64_t end);

/// One index of an axis, which the result no longer has.
TensorView select(const TensorView& view, int axis, int64_t index);
MutableTensorView select(const MutableTensorView& view, int axis, int64_t index);
BlockView select(const BlockView& view, int axis, int64_t index);

}  // namespace nibblas
