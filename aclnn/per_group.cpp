#include "per_group.h"

#include "aclnnop/aclnn_trans_quant_param_v2.h"
#include "mx_operand.h"
#include "nibblas/ascend_per_group.h"
#include "nibblas/matmul.h"
#include "nibblas/slice.h"

namespace nibblas::aclnn {
namespace {

using enum DType;

/// A row of 1 or of N elements, as a view of `shape`, which is [N] or [1, N].
TensorView repeated_to(const Dims& shape, const Argument& row) {
  const int64_t n = shape.back();
  row.check_shape({{n}, {1, n}, {1}, {1, 1}});
  Dims strides = Dims::filled(shape.size(), 0);
  if (row.shape.back() > 1) strides.back() = row.strides.back();
  return {row.data, row.dtype, shape, strides};
}

Argument float_parameter(const aclTensor* tensor, std::string_view name) {
  const Argument parameter = input(tensor, name);
  parameter.check_dtype({float32});
  parameter.check_rank(1, 2);
  parameter.check_not_empty();
  return parameter;
}

void plan_scale_words(const Argument& scale, const aclTensor* offset_tensor, const Argument& out,
                      Steps& steps) {
  TensorView factors = scale;
  std::optional<TensorView> offsets;
  if (offset_tensor != nullptr) {
    const Argument offset = float_parameter(offset_tensor, "offset");
    const int64_t n = scale.shape.back();
    const Dims shape = scale.rank() == 2 ? Dims{1, n} : Dims{n > 1 ? n : offset.shape.back()};
    factors = repeated_to(shape, scale);
    offsets = repeated_to(shape, offset);
  }
  out.check_dtype({uint64, int64});
  out.check_shape({factors.shape});
  steps.push_back([=] { ascend::to_scale_words(factors, offsets, out); });
}

}  // namespace

void plan_per_group(const Argument& x1, const Argument& x2, const Argument& x2_scale,
                    const Argument& y_scale, const Argument& out, Steps& steps) {
  const int64_t n = x2.shape[0];
  const int64_t k = x2.shape[1];
  check_mixed_orientation(x1.is_transposed(), !x2.is_transposed());
  if (k == 0 || k % kMxBlock != 0) fail("the T-CG mode needs K to be a multiple of 32, not {}", k);
  x2.check_pairs();
  x2_scale.check_dtype(kShortFloats);
  x2_scale.check_shape({{n, k / kMxBlock}});
  y_scale.check_dtype({uint64, int64});
  y_scale.check_shape({{1, n}});
  out.check_dtype({x2_scale.dtype});
  out.check_shape({matmul_shape(x1.shape, x2.shape.transposed())});
  out.check_not_empty();

  const ascend::PerGroupWeight weight{x2, x2_scale, select(y_scale, 0, 0)};
  steps.push_back([=] { ascend::per_group_matmul(x1, weight, out); });
}

}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

aclnnStatus aclnnTransQuantParamV2GetWorkspaceSize(const aclTensor* scale, const aclTensor* offset,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"scale", scale}, {"out", out}});
    plan_scale_words(float_parameter(scale, "scale"), offset, output(out, "out"), steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnTransQuantParamV2)
