#include "formats/matrix.h"

#include "core/check.h"
#include "formats/block_views.h"

namespace nibblas {
namespace {

int row_axis_of(int rank, int k_axis) { return 2 * rank - 3 - k_axis; }

void check_pairs(const TensorView& codes, std::string_view what) {
  int odd_strides = 0;
  for (int axis = 0; axis < codes.rank(); ++axis) {
    if (codes.shape[axis] > 1 && codes.strides[axis] % 2 != 0) {
      odd_strides += codes.strides[axis] == 1 ? 1 : 2;
    }
  }
  if (odd_strides > 1 && element_count(codes.shape) > 0) {
    fail("{} has strides {}: 4-bit codes need one stride of 1 and the others even", what,
         to_string(codes.strides));
  }
}

}  // namespace

Matrix as_matrix(const TensorView& view, int k_axis) {
  const int row_axis = row_axis_of(view.rank(), k_axis);
  const int64_t rows = row_axis < 0 ? 1 : view.shape[row_axis];
  return {.dtype = view.dtype,
          .bits = storage_bits(view.dtype),
          .rows = rows,
          .depth = view.shape[k_axis],
          .elements = static_cast<const uint8_t*>(view.data),
          .row_stride = rows > 1 ? view.strides[row_axis] : 0,
          .k_stride = view.shape[k_axis] > 1 ? view.strides[k_axis] : 1};
}

Matrix as_matrix(const BlockView& view, std::string_view what) {
  Matrix matrix = as_matrix(view.codes, view.axis);
  if (matrix.bits == 4) check_pairs(view.codes, what);
  matrix.format = &describe(view.format);
  matrix.scales = static_cast<const uint8_t*>(view.scales);
  matrix.scale_map.blocks = scale_axis(view, view.axis);
  matrix.scale_half_stride = view.scale_half_stride;
  matrix.globals = static_cast<const uint8_t*>(view.global_scale.data);
  if (const int row_axis = row_axis_of(view.rank(), view.axis); row_axis >= 0) {
    matrix.scale_map.rows = scale_axis(view, row_axis);
    if (matrix.globals != nullptr && view.global_scale.shape[row_axis] > 1) {
      matrix.global_stride = view.global_scale.strides[row_axis];
    }
  }
  return matrix;
}

}  // namespace nibblas
