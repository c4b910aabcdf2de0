// One side of an MX product, and the rules that the MX products share.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "mx.h"

namespace nibblas::aclnn {

/// An operand as the caller passes it.
struct GivenOperand {
  const aclTensor* codes;
  const aclTensor* scales;
  bool transpose = false;
};

struct MxOperand {
  BlockView view;  ///< [..., M, K] or [..., K, N], after any transposeX flag.
  /// Whether memory holds the transpose of `view`, be that by a flag or by strides.
  bool is_transposed;
};

enum class Side : uint8_t { left, right };

/// Checks the scales against the codes, which have at least two axes, and a left operand's K.
MxOperand mx_operand(const Argument& codes, Argument scales, Side side, bool transpose,
                     ScaleLayout layout, Steps& steps);

Argument bias_argument(const aclTensor* tensor, std::string_view name, DType dtype,
                       std::initializer_list<Dims> shapes);

/// The cube pairs FP8 with FP8 and FP4 with FP4, and of the FP4 types aclnn offers only E2M1.
void check_equal_widths(const Argument& left, const Argument& right);

/// For FP8 x FP4. Each flag is as MxOperand::is_transposed.
void check_mixed_orientation(bool x1_is_transposed, bool x2_is_transposed);

/// For activations that must be stored [M, K].
void check_not_transposed(const Argument& x);

/// The dtype of a scale is what selects an operator's mode.
void check_mx_mode(const aclTensor* scale, std::string_view name);

void check_left_out(std::initializer_list<std::pair<std::string_view, const aclTensor*>> tensors);

}  // namespace nibblas::aclnn
