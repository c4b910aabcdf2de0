// QuantMatmulV5, QuantMatmulWeightNz and WeightQuantBatchMatmulV2.

#include <array>

#include "aclnnop/aclnn_quant_matmul_v5.h"
#include "aclnnop/aclnn_quant_matmul_weight_nz.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "mx_operand.h"
#include "nibblas/matmul.h"
#include "per_group.h"

namespace nibblas::aclnn {
namespace {

using enum DType;

struct QuantMatmul {
  GivenOperand x1;
  GivenOperand x2;
  const aclTensor* y_scale;
  std::array<const aclTensor*, 3> offsets;  ///< Of x1, x2 and y.
  const aclTensor* bias;
  int64_t group_size;
  const aclTensor* out;
  bool weight_is_nz;
};

/// A field of 0 is deduced as the extent over the number of scales, padding included.
void check_group_size(int64_t group_size, bool can_deduce) {
  const int64_t along_k = group_size & 0xFFFF;
  const int64_t along_n = group_size >> 16 & 0xFFFF;
  const int64_t along_m = group_size >> 32 & 0xFFFF;
  if (along_m > 1 || along_n > 1 || (along_k != 0 && along_k != kMxBlock)) {
    fail("groupSize gives groups of [{}, {}, {}] along M, N and K, but must give [1, 1, 32]",
         along_m, along_n, along_k);
  }
  if (along_k == 0 && !can_deduce) {
    fail("groupSize must give 32 along K, which cannot be deduced unless K is a multiple of 64");
  }
}

void check_nz_rules(const MxOperand& a, const MxOperand& b) {
  const Dims& shape = b.view.shape();
  if (a.view.format == Format::mxfp8_e5m2 || b.view.format == Format::mxfp8_e5m2) {
    fail<TypeError>("with NZ weights, x1 and x2 must be e4m3 or e2m1, not e5m2");
  }
  if (a.is_transposed) fail("with NZ weights, x1 must not be transposed");
  const int64_t least_n = b.view.format == Format::mxfp4 && !b.is_transposed ? 3 : 2;
  if (shape[b.view.axis] < 2 || shape.back() < least_n) {
    fail("these NZ weights need a K of at least 2 and an N of at least {}, not {} and {}", least_n,
         shape[b.view.axis], shape.back());
  }
}

void check_a8w4_rules(const MxOperand& a, const MxOperand& b, bool weight_is_nz) {
  check_mixed_orientation(a.is_transposed, b.is_transposed);
  const int64_t k = b.view.shape()[0];
  const int64_t n = b.view.shape()[1];
  if (k % 8 != 0) fail("e4m3 x e2m1 needs K to be a multiple of 8, not {}", k);
  if (weight_is_nz && n % 8 != 0) fail("e4m3 x NZ e2m1 needs N to be a multiple of 8, not {}", n);
}

Argument bias_for(const aclTensor* tensor, const Argument& out, bool is_a8w4) {
  const int64_t n = out.shape.back();
  if (is_a8w4) return bias_argument(tensor, "bias", out.dtype, {{1, n}});
  if (out.rank() > 3) return bias_argument(tensor, "bias", float32, {{n}});
  return bias_argument(tensor, "bias", float32,
                       {{n}, out.rank() == 2 ? Dims{1, n} : Dims{out.shape[0], 1, n}});
}

bool is_per_group(const QuantMatmul& call) {
  return !call.weight_is_nz && call.x1.codes->dtype == ACL_FLOAT8_E4M3FN &&
         call.x2.codes->dtype == ACL_FLOAT4_E2M1 && call.x2.scales->dtype != ACL_FLOAT8_E8M0;
}

void plan_per_group_mode(const QuantMatmul& call, Steps& steps) {
  check_left_out({{"x1Scale", call.x1.scales}, {"bias", call.bias}});
  if (call.y_scale == nullptr) fail("the T-CG mode needs yScale");
  const Argument x1 = input(call.x1.codes, "x1");
  const Argument x2 = input(call.x2.codes, "x2");
  const Argument scale = input(call.x2.scales, "x2Scale");
  for (const Argument* matrix : {&x1, &x2, &scale}) matrix->check_rank(2, 2);
  check_group_size(call.group_size, /*can_deduce=*/true);
  plan_per_group(x1.transposed_if(call.x1.transpose), x2.transposed_if(!call.x2.transpose),
                 scale.transposed_if(!call.x2.transpose), input(call.y_scale, "yScale"),
                 output(call.out, "out"), steps);
}

void plan_quant_matmul(const QuantMatmul& call, Steps& steps) {
  check_not_null({{"x1", call.x1.codes},
                  {"x2", call.x2.codes},
                  {"x2Scale", call.x2.scales},
                  {"out", call.out}});
  check_left_out(
      {{"x1Offset", call.offsets[0]}, {"x2Offset", call.offsets[1]}, {"yOffset", call.offsets[2]}});
  if (is_per_group(call)) return plan_per_group_mode(call, steps);
  check_mx_mode(call.x2.scales, "x2Scale");
  if (call.x1.scales == nullptr) fail("the MX mode needs x1Scale");
  check_left_out({{"yScale", call.y_scale}});
  const Argument x1 = input(call.x1.codes, "x1");
  Argument x2 = call.weight_is_nz ? unpacked(nz_argument(call.x2.codes, "x2"), steps)
                                  : input(call.x2.codes, "x2");
  if (call.weight_is_nz && x1.dtype == e4m3) x2 = as_codes(x2);
  const Argument out = output(call.out, "out");

  const bool is_a8w4 = x1.dtype == e4m3 && x2.dtype == e2m1;
  if (!is_a8w4) check_equal_widths(x1, x2);
  x1.check_rank(2, is_a8w4 ? 2 : 6);
  x2.check_rank(2, is_a8w4 ? 2 : 6);
  const MxOperand a = mx_operand(x1, input(call.x1.scales, "x1Scale"), Side::left,
                                 call.x1.transpose, ScaleLayout::ascend, steps);
  const MxOperand b = mx_operand(x2, input(call.x2.scales, "x2Scale"), Side::right,
                                 call.x2.transpose, ScaleLayout::ascend, steps);
  out.check_dtype(is_a8w4 ? kShortFloats : kFloats);
  out.check_shape({matmul_shape(a.view.shape(), b.view.shape())});
  check_group_size(call.group_size, a.view.shape().back() % (2 * kMxBlock) == 0);
  if (is_a8w4 || call.weight_is_nz) out.check_not_empty();
  if (is_a8w4) check_a8w4_rules(a, b, call.weight_is_nz);
  if (call.weight_is_nz) check_nz_rules(a, b);

  MatmulOptions options;
  if (call.bias != nullptr) options.bias = bias_for(call.bias, out, is_a8w4);
  steps.push_back([=] { matmul(a.view, b.view, out, options); });
}

void plan_weight_matmul(const Argument& x, const Argument& weight, const Argument& scales,
                        const aclTensor* bias_tensor, const Argument& y, Steps& steps) {
  x.check_dtype(kShortFloats);
  weight.check_dtype({e2m1});
  for (const Argument* operand : {&x, &weight}) {
    operand->check_rank(2, 2);
    operand->check_not_empty();
  }
  check_not_transposed(x);
  const MxOperand b = mx_operand(weight, scales, Side::right, false, ScaleLayout::plain, steps);
  y.check_dtype({x.dtype});
  y.check_shape({matmul_shape(x.shape, weight.shape)});

  MatmulOptions options;
  if (bias_tensor != nullptr)
    options.bias =
        bias_argument(bias_tensor, "biasOptional", x.dtype, {{y.shape[1]}, {1, y.shape[1]}});
  steps.push_back([=] { matmul(TensorView(x), b.view, y, options); });
}

}  // namespace
}  // namespace nibblas::aclnn

using namespace nibblas;
using namespace nibblas::aclnn;

aclnnStatus aclnnQuantMatmulV5GetWorkspaceSize(const aclTensor* x1, const aclTensor* x2,
                                               const aclTensor* x1Scale, const aclTensor* x2Scale,
                                               const aclTensor* yScale, const aclTensor* x1Offset,
                                               const aclTensor* x2Offset, const aclTensor* yOffset,
                                               const aclTensor* bias, bool transposeX1,
                                               bool transposeX2, int64_t groupSize, aclTensor* out,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    plan_quant_matmul({{x1, x1Scale, transposeX1},
                       {x2, x2Scale, transposeX2},
                       yScale,
                       {x1Offset, x2Offset, yOffset},
                       bias,
                       groupSize,
                       out,
                       /*weight_is_nz=*/false},
                      steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnQuantMatmulV5)

aclnnStatus aclnnQuantMatmulWeightNzGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* x1Scale, const aclTensor* x2Scale,
    const aclTensor* yScale, const aclTensor* x1Offset, const aclTensor* x2Offset,
    const aclTensor* yOffset, const aclTensor* bias, bool transposeX1, bool transposeX2,
    int64_t groupSize, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    plan_quant_matmul({{x1, x1Scale, transposeX1},
                       {x2, x2Scale, transposeX2},
                       yScale,
                       {x1Offset, x2Offset, yOffset},
                       bias,
                       groupSize,
                       out,
                       /*weight_is_nz=*/true},
                      steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnQuantMatmulWeightNz)

aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale,
    const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional,
    const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize,
    const aclTensor* y, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"x", x}, {"weight", weight}, {"antiquantScale", antiquantScale}, {"y", y}});
    check_mx_mode(antiquantScale, "antiquantScale");
    check_left_out({{"antiquantOffsetOptional", antiquantOffsetOptional},
                    {"quantScaleOptional", quantScaleOptional},
                    {"quantOffsetOptional", quantOffsetOptional}});
    if (antiquantGroupSize != kMxBlock)
      fail("antiquantGroupSize must be 32, not {}", antiquantGroupSize);
    if (is_nz(weight->format)) fail_as_unimplemented("NZ weights under 16-bit activations");
    plan_weight_matmul(input(x, "x"), as_codes(input(weight, "weight")),
                       input(antiquantScale, "antiquantScale"), biasOptional, output(y, "y"),
                       steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnWeightQuantBatchMatmulV2)
