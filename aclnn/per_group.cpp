// As on the device, each weight times its scale is rounded to the scale's type and then to E4M3,
// and each column of sums is multiplied by the top 19 bits of a float32, held in a 64-bit word.

#include "per_group.h"

#include "aclnnop/aclnn_trans_quant_param_v2.h"
#include "nibblas/matmul.h"

namespace nibblas::aclnn {
namespace {

using enum DType;

constexpr int64_t kGroup = 32;
constexpr uint32_t kScaleBits = 0xFFFFE000;
constexpr uint64_t kScaleMark = uint64_t{1} << 46;

TensorView as_columns(const TensorView& rows) {
  return {rows.data,
          rows.dtype,
          {rows.shape[0], rows.shape[1], 1},
          {rows.strides[0], rows.strides[1], 1}};
}

/// Each row times its factor, as a batch of products with K = 1.
void scale_rows(const TensorView& rows, const TensorView& factors, const MutableTensorView& out) {
  const TensorView result = as_columns(out);
  matmul(as_columns(rows), TensorView(factors.data, factors.dtype, {rows.shape[0], 1, 1}),
         {out.data, out.dtype, result.shape, result.strides});
}

Argument scaled_weights(const Argument& x2, const Argument& x2_scale, Steps& steps) {
  const Argument values = converted(x2, bfloat16, steps);
  const Argument factors = converted(x2_scale, x2_scale.dtype, steps);
  const Tensor products(x2_scale.dtype, x2.shape);
  const Dims groups{element_count(x2_scale.shape), kGroup};
  steps.push_back([=] {
    scale_rows({values.data, values.dtype, groups}, factors,
               {products.data, products.dtype, groups});
  });
  return converted(converted({products, x2.name}, e4m3, steps), bfloat16, steps);
}

void plan_scale_words(const Argument& scale, const Argument& out, Steps& steps) {
  scale.check_dtype({float32});
  scale.check_rank(1, 2);
  scale.check_not_empty();
  out.check_dtype({uint64, int64});
  out.check_shape({scale.shape});
  const Argument floats = converted(scale, float32, steps);
  steps.push_back([=] {
    const auto* bits = static_cast<const uint32_t*>(floats.data);
    std::vector<uint64_t> words(bits, bits + element_count(out.shape));
    for (uint64_t& word : words) word = (word & kScaleBits) | kScaleMark;
    convert({words.data(), out.dtype, out.shape}, out);
  });
}

}  // namespace

void plan_per_group(const Argument& x1, const Argument& x2, const Argument& x2_scale,
                    const Argument& y_scale, const Argument& out, Steps& steps) {
  const int64_t n = x2.shape[0];
  const int64_t k = x2.shape[1];
  if (x1.is_transposed() || x2.is_transposed()) {
    fail("e4m3 x e2m1 needs x1 stored as [M, K], and x2 as [N, K]");
  }
  if (k == 0 || k % kGroup != 0) fail("the T-CG mode needs K to be a multiple of 32, not {}", k);
  x2.check_pairs();
  x2_scale.check_dtype(kShortFloats);
  x2_scale.check_shape({{n, k / kGroup}});
  y_scale.check_dtype({uint64, int64});
  y_scale.check_shape({{1, n}});
  out.check_dtype({x2_scale.dtype});
  out.check_shape({matmul_shape(x1.shape, x2.shape.transposed())});
  out.check_not_empty();

  const Argument a = converted(x1, bfloat16, steps);
  const Argument b = scaled_weights(x2, x2_scale, steps);
  const Argument words = converted(y_scale, y_scale.dtype, steps);
  steps.push_back([=] {
    const auto* first = static_cast<const uint64_t*>(words.data);
    std::vector<uint32_t> factors(first, first + n);
    for (uint32_t& bits : factors) bits &= kScaleBits;
    const Tensor sums(float32, out.shape.transposed());
    matmul(TensorView(b), a.transposed(), sums);
    scale_rows(sums, {factors.data(), float32, {n}}, out.transposed());
  });
}

}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

aclnnStatus aclnnTransQuantParamV2GetWorkspaceSize(const aclTensor* scale, const aclTensor* offset,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"scale", scale}, {"out", out}});
    if (offset != nullptr) fail_as_unimplemented("offsets, which only the integer modes use");
    plan_scale_words(input(scale, "scale"), output(out, "out"), steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnTransQuantParamV2)
