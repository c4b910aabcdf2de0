// Where scales lie. In every layout a scale's byte offset is a sum of one part per axis.
#pragma once

#include <cstdint>

#include "core/host_device.h"
#include "nibblas/block_tensor.h"

namespace nibblas {

/// How many blocks, and how many rows of a matrix, a layout keeps together.
struct ScaleGroup {
  int blocks = 1;
  int rows = 1;
};

constexpr ScaleGroup scale_group(Format format, ScaleLayout layout) {
  switch (layout) {
    case ScaleLayout::ascend: return {format == Format::hif4 ? 1 : 2, 1};
    case ScaleLayout::swizzled: return {4, 128};
    case ScaleLayout::ascend_nz: return {2, 16};
    default: return {};
  }
}

/// One axis's part of the offset. Along the blocked axis the index counts blocks.
struct ScaleAxis {
  int64_t stride = 0;  ///< From one group to the next.
  int group = 1;       ///< Only the values in scale_group(), each of which has one meaning.

  NIBBLAS_HOST_DEVICE constexpr int64_t offset(int64_t index) const {
    switch (group) {
      case 2: return (index >> 1) * stride + (index & 1);
      case 4: return (index >> 2) * stride + (index & 3);
      case 16: return (index >> 4) * stride + (index & 15) * 2;
      case 128: return (index >> 7) * stride + (index & 31) * 16 + (index >> 5 & 3) * 4;
      default: return index * stride;
    }
  }
};

/// The scales of one matrix.
struct ScaleMap {
  ScaleAxis rows;
  ScaleAxis blocks;

  constexpr int64_t offset(int64_t row, int64_t block) const {
    return rows.offset(row) + blocks.offset(block);
  }
};

}  // namespace nibblas
