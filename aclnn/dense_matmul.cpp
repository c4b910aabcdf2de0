// Matmul, Mm and BatchMatMul, which differ only in the ranks that they take.

#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "argument.h"
#include "nibblas/matmul.h"

namespace nibblas::aclnn {
namespace {

enum CubeMath : int8_t { kKeepDType, kAllowLowerPrecision, kUseFloat16, kUseHf32, kAccurateSums };

struct Ranks {
  int least;
  int most;
};

void plan_matmul(const aclTensor* self, const aclTensor* mat2, const aclTensor* out_tensor,
                 int cube_math, Ranks ranks, Steps& steps) {
  check_not_null({{"self", self}, {"mat2", mat2}, {"out", out_tensor}});
  Argument a = input(self, "self");
  Argument b = input(mat2, "mat2");
  const Argument out = output(out_tensor, "out");
  for (const Argument* operand : {&a, &b}) {
    operand->check_dtype(kFloats);
    operand->check_rank(ranks.least, ranks.most);
  }
  out.check_dtype(kFloats);
  out.check_shape({matmul_shape(a.shape, b.shape)});
  if (cube_math < kKeepDType || cube_math > kAccurateSums) {
    fail("cubeMathType must be from 0 to 4, not {}", cube_math);
  }
  if (chip_is(ascend::Generation::ascend910b) &&
      (a.dtype == DType::bfloat16) != (b.dtype == DType::bfloat16)) {
    fail<TypeError>("{} does not multiply {} by {}", chosen_chip()->name, name(a.dtype),
                    name(b.dtype));
  }

  // cubeMathType applies where the operands' common type is float32.
  const bool in_float32 = a.dtype == DType::float32 || a.dtype != b.dtype;
  if (in_float32 && cube_math == kUseFloat16 && out.rank() > 0) {
    a = converted(a, DType::float16, steps);
    b = converted(b, DType::float16, steps);
  }
  const Accumulate accumulate =
      in_float32 && cube_math == kAccurateSums ? Accumulate::exact : Accumulate::fast;
  steps.push_back([=] { matmul(TensorView(a), TensorView(b), out, {.accumulate = accumulate}); });
}

}  // namespace
}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                        aclTensor* out, int8_t cubeMathType,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor,
                 [&](Steps& steps) { plan_matmul(self, mat2, out, cubeMathType, {1, 6}, steps); });
}
NIBBLAS_SECOND_PHASE(aclnnMatmul)

aclnnStatus aclnnMmGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2, aclTensor* out,
                                    int8_t cubeMathType, uint64_t* workspaceSize,
                                    aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor,
                 [&](Steps& steps) { plan_matmul(self, mat2, out, cubeMathType, {2, 2}, steps); });
}
NIBBLAS_SECOND_PHASE(aclnnMm)

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                             aclTensor* out, int8_t cubeMathType,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor,
                 [&](Steps& steps) { plan_matmul(self, mat2, out, cubeMathType, {3, 3}, steps); });
}
NIBBLAS_SECOND_PHASE(aclnnBatchMatMul)
