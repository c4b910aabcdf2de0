#pragma once

#include <cstdint>

#include "nibblas/dims.h"

namespace nibblas {

/// The position of element `index`, counted in row-major order.
inline Dims position_of(int64_t index, const Dims& shape) {
  Dims position = shape;
  for (int axis = shape.size() - 1; axis >= 0; index /= shape[axis--]) {
    position[axis] = index % shape[axis];
  }
  return position;
}

/// `position` may leave out trailing axes, which then count as 0.
inline int64_t offset_of(const Dims& position, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < position.size(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

}  // namespace nibblas
