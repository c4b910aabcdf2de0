// Both phases of an aclnn call against the native call on the same memory, as a Markdown table.

#include <algorithm>
#include <print>
#include <random>

#include "acl/acl.h"
#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_grouped_matmul_v5.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_quant_matmul_v5.h"
#include "aclnnop/aclnn_quant_matmul_weight_nz.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "nibblas/error.h"
#include "nibblas/layouts.h"
#include "nibblas/matmul.h"
#include "nibblas/permute.h"
#include "nibblas/quantize.h"
#include "nibblas/timing.h"

#define BOTH_PHASES(op, ...)                                               \
  [&] {                                                                    \
    uint64_t size = 0;                                                     \
    aclOpExecutor* executor = nullptr;                                     \
    if (aclnn##op##GetWorkspaceSize(__VA_ARGS__, &size, &executor) != 0 || \
        aclnn##op(nullptr, size, executor, nullptr) != 0) {                \
      throw Error(aclGetRecentErrMsg());                                   \
    }                                                                      \
  }

namespace {

using namespace nibblas;

constexpr int64_t kSize = 1024;
constexpr int64_t kGroups = 4;

/// A list of one tensor, which can stand for either.
class Described {
 public:
  Described(void* data, aclDataType dtype, const Dims& shape, const Dims& nz = {})
      : tensor_(aclCreateTensor(shape.begin(), shape.size(), dtype, nullptr, 0,
                                nz.empty() ? ACL_FORMAT_ND : ACL_FORMAT_FRACTAL_NZ, nz.begin(),
                                nz.size(), data)),
        list_(aclCreateTensorList(&tensor_, 1), aclDestroyTensorList) {}

  operator aclTensor*() const { return tensor_; }
  operator aclTensorList*() const { return list_.get(); }

 private:
  aclTensor* tensor_;
  std::shared_ptr<aclTensorList> list_;
};

Tensor gaussian(const Dims& shape) {
  static std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  const Tensor values(DType::float32, shape);
  std::generate_n(static_cast<float*>(values.data), element_count(shape),
                  [&] { return normal(engine); });
  Tensor result(DType::bfloat16, shape);
  cast(values, result);
  return result;
}

struct Mxfp4 {
  explicit Mxfp4(const BlockSpec& spec)
      : blocks(spec),
        codes(blocks.codes.data, ACL_FLOAT4_E2M1, spec.shape),
        scales(blocks.scales, ACL_FLOAT8_E8M0, spec.scale_shape()) {
    quantize(gaussian(spec.shape), blocks);
  }

  BlockTensor blocks;
  Described codes;
  Described scales;
};

void compare(std::string_view label, const std::function<void()>& native,
             const std::function<void()>& aclnn) {
  const std::vector<Timing> times = time_jobs({native, aclnn}, {.seconds = 0.5});
  std::println("| {} | {:.1f} | {:.1f} | {:+.1f}% |", label, 1e6 * times[0].median,
               1e6 * times[1].median, 100 * (times[1].median / times[0].median - 1));
}

void compare_all() {
  const Dims shape{kSize, kSize};
  const Tensor x = gaussian(shape);
  const Tensor y(x.dtype, shape);
  const Described acl_x(x.data, ACL_BF16, shape);
  const Described acl_y(y.data, ACL_BF16, shape);
  const Mxfp4 a({Format::mxfp4, shape, 1, ScaleLayout::ascend});
  const Mxfp4 b({Format::mxfp4, shape, 0, ScaleLayout::ascend});
  const Mxfp4 weight({Format::mxfp4, shape, 0});
  const Mxfp4 experts({Format::mxfp4, {kGroups, kSize, kSize}, 1, ScaleLayout::ascend});
  const Tensor nz(DType::e2m1, nz_shape(DType::e2m1, shape));
  to_nz(b.blocks.codes, nz);
  const Described acl_nz(nz.data, ACL_FLOAT4_E2M1, shape, nz.shape);
  std::vector<int64_t> sizes(kGroups, kSize / kGroups);
  const Described acl_sizes(sizes.data(), ACL_INT64, {kGroups});
  const int64_t order[] = {1, 0};
  const std::shared_ptr<aclIntArray> dims(aclCreateIntArray(order, 2), aclDestroyIntArray);
  constexpr auto none = nullptr;

  compare(
      "QuantMatmulV5, MXFP4", [&] { matmul(a.blocks, b.blocks, y); },
      BOTH_PHASES(QuantMatmulV5, a.codes, b.codes, a.scales, b.scales, none, none, none, none, none,
                  false, false, 32, acl_y));
  compare(
      "QuantMatmulWeightNz, MXFP4", [&] { matmul(a.blocks, b.blocks, y); },
      BOTH_PHASES(QuantMatmulWeightNz, a.codes, acl_nz, a.scales, b.scales, none, none, none, none,
                  none, false, false, 32, acl_y));
  compare(
      "GroupedMatmulV5, MXFP4, 4 groups",
      [&] { grouped_matmul(a.blocks, experts.blocks, {sizes}, y); },
      BOTH_PHASES(GroupedMatmulV5, a.codes, experts.codes, none, experts.scales, none, none, none,
                  a.scales, acl_sizes, none, none, none, 3, 0, 1, 0, none, acl_y, none, none));
  compare(
      "WeightQuantBatchMatmulV2", [&] { matmul(x, weight.blocks, y); },
      BOTH_PHASES(WeightQuantBatchMatmulV2, acl_x, weight.codes, weight.scales, none, none, none,
                  none, 32, acl_y));
  compare("Matmul", [&] { matmul(x, x, y); }, BOTH_PHASES(Matmul, acl_x, acl_x, acl_y, 0));
  compare(
      "DynamicMxQuant to MXFP4", [&] { quantize(x, a.blocks, {.preset = Preset::ascend}); },
      BOTH_PHASES(DynamicMxQuant, acl_x, 1, none, ACL_FLOAT4_E2M1, 32, 0, a.codes, a.scales));
  compare(
      "Permute", [&] { permute(x, {1, 0}, y); }, BOTH_PHASES(Permute, acl_x, dims.get(), acl_y));
}

}  // namespace

int main() try {
  std::println("{}, {} threads, {}. Every extent is {}. Median microseconds.\n", cpu_name(),
               available_threads(), name(Context().resolved_isa()), kSize);
  std::println("| Operator | Native | aclnn | Extra |\n|---|--:|--:|--:|");
  compare_all();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
