#pragma once

#include <cstdint>
#include <string_view>

#include "core/integer.h"
#include "formats/block_formats.h"
#include "formats/scale_layout.h"
#include "nibblas/block_tensor.h"

namespace nibblas {

/// A block-scaled matrix seen as `rows` vectors of `depth` elements, blocked along the depth,
/// however it is stored.
struct BlockMatrix {
  Format format = Format::mxfp4;
  int64_t rows = 0;
  int64_t depth = 0;
  const uint8_t* codes = nullptr;
  bool k_inner = true;  ///< Whether neighbours along the depth are neighbours in memory.
  int64_t pitch = 0;    ///< Bytes from one row to the next if k_inner, else from one k to the next.
  const uint8_t* scales = nullptr;
  ScaleMap scale_map;

  int64_t blocks() const { return ceil_div(depth, describe(format).block_size); }

  /// In nibbles.
  int64_t code_offset(int64_t row, int64_t k) const {
    return k_inner ? 2 * row * pitch + k : 2 * k * pitch + row;
  }

  uint8_t code(int64_t row, int64_t k) const {
    const int64_t offset = code_offset(row, k);
    return (codes[offset >> 1] >> (offset & 1) * 4) & 0xF;
  }

  uint8_t scale(int64_t row, int64_t block) const { return scales[scale_map.offset(row, block)]; }
};

/// Checks that the view is an MXFP4 matrix whose codes pair along one of its axes.
BlockMatrix as_matrix(const BlockView& view, std::string_view what);

}  // namespace nibblas
