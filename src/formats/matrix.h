#pragma once

#include <cstdint>
#include <string_view>

#include "core/integer.h"
#include "core/memory.h"
#include "formats/block_formats.h"
#include "formats/scale_layout.h"
#include "nibblas/block_tensor.h"

namespace nibblas {

/// A dense or block-scaled matrix seen as `rows` vectors of `depth` elements, with any blocks along
/// the depth, however it is stored. Offsets and strides count elements.
struct Matrix {
  const BlockFormat* format = nullptr;  ///< Null if it is dense.
  DType dtype = DType::float32;
  int bits = 32;
  int64_t rows = 0;
  int64_t depth = 0;

  const uint8_t* elements = nullptr;
  int64_t origin = 0;
  int64_t row_stride = 0;
  int64_t k_stride = 1;

  const uint8_t* scales = nullptr;
  ScaleMap scale_map = {};
  int64_t first_scale_row = 0;  ///< Some layouts cannot start at any row.
  int64_t scale_half_stride = 2;

  const uint8_t* globals = nullptr;  ///< nvfp4's, in float32.
  int64_t global_stride = 0;

  bool has_scales(DType type) const { return format != nullptr && format->scale_dtype == type; }

  bool is_mxfp4() const { return bits == 4 && has_scales(DType::e8m0); }

  /// Whether neighbouring rows are neighbours in memory, and neighbours along the depth are not.
  bool is_k_outer() const { return k_stride != 1 && row_stride == 1; }

  int64_t offset(int64_t row, int64_t k) const { return origin + row * row_stride + k * k_stride; }
  const uint8_t* address(int64_t row, int64_t k) const {
    return elements + (offset(row, k) * bits >> 3);
  }

  uint32_t element(int64_t row, int64_t k) const {
    if (bits == 4) return *address(row, k) >> (offset(row, k) & 1) * 4 & 0xF;
    return bits == 8    ? *address(row, k)
           : bits == 16 ? load<uint16_t>(address(row, k))
                        : load<uint32_t>(address(row, k));
  }

  int64_t scale_row_offset(int64_t row) const {
    return scale_map.rows.offset(first_scale_row + row);
  }

  Matrix slice(Range part) const {
    Matrix result = *this;
    result.rows = part.size;
    result.origin += part.begin * row_stride;
    result.first_scale_row += part.begin;
    if (globals != nullptr) result.globals += 4 * part.begin * global_stride;
    return result;
  }
};

/// The first matrix of a checked view whose depth runs along one of its last two axes. A vector is
/// one row. `what` names it in errors.
Matrix as_matrix(const TensorView& view, int k_axis);
Matrix as_matrix(const BlockView& view, std::string_view what);

}  // namespace nibblas
