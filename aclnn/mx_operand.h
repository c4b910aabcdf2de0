// One side of an MX product, and the rules that the MX products share.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "mx.h"

namespace nibblas::aclnn {

struct MxOperand {
  BlockView view;  ///< [..., M, K] or [..., K, N], after any transposeX flag.
  /// Whether memory holds the transpose of `view`, be that by a flag or by strides.
  bool is_transposed;
};

enum class Side : uint8_t { left, right };

/// Checks the scales against the codes, which have at least two axes.
inline MxOperand mx_operand(const Argument& codes, Argument scales, Side side, bool transpose,
                            ScaleLayout layout, Steps& steps) {
  const int rank = codes.rank();
  const int k_axis = rank - ((side == Side::left) != transpose ? 1 : 2);
  codes.check_pairs();
  scales.check_dtype({DType::e8m0});
  scales.check_shape({BlockSpec{mx_format(codes), codes.shape, k_axis, layout}.scale_shape()});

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

/// The cube pairs FP8 with FP8 and FP4 with FP4, and of the FP4 types aclnn offers only E2M1.
inline void check_equal_widths(const Argument& left, const Argument& right) {
  using enum DType;
  left.check_dtype({e2m1, e4m3, e5m2});
  left.dtype == e2m1 ? right.check_dtype({e2m1}) : right.check_dtype({e4m3, e5m2});
}

/// `view` is the left operand.
inline void check_depth(const BlockView& view) {
  const int64_t least = view.format == Format::mxfp4 ? 3 : 1;
  if (view.shape().back() < least) {
    fail("K is {}, but must be at least {} for {}", view.shape().back(), least, name(view.format));
  }
}

/// The dtype of a scale is what selects an operator's mode.
inline void check_mx_mode(const aclTensor* scale, std::string_view name) {
  if (scale == nullptr || scale->dtype != ACL_FLOAT8_E8M0) {
    fail_as_unimplemented(fmt::format("this mode; in the MX mode, {} is FLOAT8_E8M0", name));
  }
}

inline void check_left_out(
    std::initializer_list<std::pair<std::string_view, const aclTensor*>> tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (is_given(tensor)) fail("{} must be null in this mode", name);
  }
}

}  // namespace nibblas::aclnn
