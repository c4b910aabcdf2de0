#include "mx_operand.h"

namespace nibblas::aclnn {

MxOperand mx_operand(const Argument& codes, Argument scales, Side side, bool transpose,
                     ScaleLayout layout, Steps& steps) {
  const int rank = codes.rank();
  const int k_axis = rank - ((side == Side::left) != transpose ? 1 : 2);
  codes.check_pairs();
  scales.check_dtype({DType::e8m0});
  scales.check_shape({BlockSpec{mx_format(codes), codes.shape, k_axis, layout}.scale_shape()});

  const int64_t least_k = codes.dtype == DType::e2m1 ? 3 : 1;
  if (side == Side::left && codes.shape[k_axis] < least_k) {
    fail("K is {}, but must be at least {} for {}", codes.shape[k_axis], least_k,
         name(mx_format(codes)));
  }

  const int64_t row_stride = scales.strides[rank - 2];
  const bool has_orientation = scales.shape[rank - 2] > 1 && scales.shape[rank - 1] > 1 &&
                               row_stride > 0 && scales.strides[rank - 1] > 0;
  if (has_orientation && (row_stride < scales.strides[rank - 1]) != codes.is_transposed()) {
    fail("{} and {} must both be transposed views, or neither", codes.name, scales.name);
  }
  if (layout == ScaleLayout::ascend && scales.strides.back() != 1) {
    scales = converted(scales, scales.dtype, steps);
  }
  const BlockView view = block_view(codes, scales, k_axis, layout);
  return {transpose ? view.transposed() : view, transpose != codes.is_transposed()};
}

Argument bias_argument(const aclTensor* tensor, std::string_view name, DType dtype,
                       std::initializer_list<Dims> shapes) {
  const Argument bias = input(tensor, name);
  bias.check_dtype({dtype});
  bias.check_shape(shapes);
  return bias;
}

void check_equal_widths(const Argument& left, const Argument& right) {
  using enum DType;
  left.check_dtype({e2m1, e4m3, e5m2});
  left.dtype == e2m1 ? right.check_dtype({e2m1}) : right.check_dtype({e4m3, e5m2});
}

void check_mixed_orientation(bool x1_is_transposed, bool x2_is_transposed) {
  if (x1_is_transposed || !x2_is_transposed)
    fail("e4m3 x e2m1 needs x1 stored as [M, K], and x2 as [N, K]");
}

void check_not_transposed(const Argument& x) {
  if (x.is_transposed() && x.shape[0] > 1 && x.shape[1] > 1)
    fail("{} must not be a transposed view", x.name);
}

void check_mx_mode(const aclTensor* scale, std::string_view name) {
  if (scale == nullptr || scale->dtype != ACL_FLOAT8_E8M0) {
    fail_as_unimplemented(std::format("this mode; in the MX mode, {} is FLOAT8_E8M0", name));
  }
}

void check_left_out(std::initializer_list<std::pair<std::string_view, const aclTensor*>> tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (is_given(tensor)) fail("{} must be null in this mode", name);
  }
}

}  // namespace nibblas::aclnn
