#include "formats/block_matrix.h"

#include "core/check.h"
#include "formats/block_views.h"

namespace nibblas {

BlockMatrix as_matrix(const BlockView& view, std::string_view what) {
  check_view(view, what);
  if (view.format != Format::mxfp4 && view.format != Format::mxfp4_e1m2) {
    fail<TypeError>("{} is {}, but matmul takes only mxfp4 and mxfp4_e1m2", what,
                    name(view.format));
  }
  if (view.rank() != 2) fail("{} must be a matrix, not of shape {}", what, to_string(view.shape()));
  const Dims& shape = view.shape();
  const Dims& strides = view.codes.strides;
  const auto pairs_along = [&](int axis) {
    return (strides[axis] == 1 || shape[axis] <= 1) &&
           (strides[1 - axis] % 2 == 0 || shape[1 - axis] <= 1);
  };
  const int k_axis = view.axis;
  const int row_axis = 1 - k_axis;
  const bool k_inner = pairs_along(k_axis) || element_count(shape) == 0;
  if (!k_inner && !pairs_along(row_axis)) {
    fail("{} has strides {}: 4-bit codes need one stride of 1 and the other even", what,
         to_string(strides));
  }
  return {
      .format = view.format,
      .rows = shape[row_axis],
      .depth = shape[k_axis],
      .codes = static_cast<const uint8_t*>(view.codes.data),
      .k_inner = k_inner,
      .pitch = strides[k_inner ? row_axis : k_axis] / 2,
      .scales = static_cast<const uint8_t*>(view.scales),
      .scale_map = {scale_axis(view, row_axis), scale_axis(view, k_axis)},
  };
}

}  // namespace nibblas
