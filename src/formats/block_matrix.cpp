#include "formats/block_matrix.h"

#include "core/check.h"

namespace nibblas {

BlockFootprint check_view(const BlockView& view, std::string_view what) {
  const BlockFormat& format = describe(view.format);
  if (view.codes.dtype != format.dtype) {
    fail<TypeError>("{} is {} but its codes are {}", what, format.name, name(view.codes.dtype));
  }
  if (view.axis < 0 || view.axis >= view.rank()) {
    fail("{} has shape {} but is blocked along axis {}", what, to_string(view.shape()), view.axis);
  }
  const Footprint codes = check_view(view.codes, what);

  const int group = 1 << scale_group_log2(view.layout);
  const int64_t blocks = ceil_div(view.shape()[view.axis], format.block_size);
  Dims groups = view.shape();
  groups[view.axis] = ceil_div(blocks, group);
  Footprint scales = check_view(view.scales, 8, groups, view.scale_strides, "a scale array");
  if (scales.begin != scales.end) scales.end += group - 1;
  return {codes, scales};
}

BlockMatrix as_matrix(const BlockView& view, std::string_view what) {
  check_view(view, what);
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
      .scale_map = {view.layout, view.scale_strides[row_axis], view.scale_strides[k_axis]},
  };
}

}  // namespace nibblas
