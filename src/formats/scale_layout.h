#pragma once

#include <cstdint>

#include "nibblas/block_tensor.h"

namespace nibblas {

/// The scales of 2^this many neighbouring blocks lie side by side.
constexpr int scale_group_log2(ScaleLayout layout) { return layout == ScaleLayout::ascend ? 1 : 0; }

/// Where the scales of one matrix lie. In every layout the byte offset is the sum of a part that
/// depends on the row and a part that depends on the block.
struct ScaleMap {
  ScaleLayout layout = ScaleLayout::plain;
  int64_t row_stride = 0;
  int64_t group_stride = 0;

  constexpr int64_t row_offset(int64_t row) const { return row * row_stride; }

  constexpr int64_t block_offset(int64_t block) const {
    const int shift = scale_group_log2(layout);
    return (block >> shift) * group_stride + (block & ((1 << shift) - 1));
  }

  constexpr int64_t offset(int64_t row, int64_t block) const {
    return row_offset(row) + block_offset(block);
  }
};

}  // namespace nibblas
