// GroupedMatmulV5 in its MX mode, split along M.

#include "aclnnop/aclnn_grouped_matmul_v5.h"
#include "mx_operand.h"
#include "nibblas/copy.h"
#include "nibblas/matmul.h"
#include "nibblas/slice.h"

namespace nibblas::aclnn {
namespace {

constexpr int64_t kMaxGroups = 1024;

enum ListType : int64_t { kEnds, kSizes, kPairs };

/// Consecutive rows whose groups are in order, which one call can multiply.
struct Run {
  int64_t begin;
  int64_t end;
  std::vector<int64_t> sizes;
};

struct GroupedJob {
  BlockView x;
  BlockView weight;
  Argument list;
  int64_t list_type;
  Argument out;
  MatmulOptions options;
};

/// The list is in device memory, so it is read only when the operator runs.
std::vector<Run> read_runs(const GroupedJob& job) {
  const int64_t groups = job.weight.shape()[0];
  const int64_t rows = job.x.shape()[0];
  std::vector<int64_t> list(element_count(job.list.shape));
  copy(job.list, {list.data(), DType::int64, job.list.shape});

  std::vector<Run> runs;
  int64_t total = 0;
  int64_t previous_group = groups;
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t group = job.list_type == kPairs ? list[2 * i] : i;
    const int64_t value = list[job.list_type == kPairs ? 2 * i + 1 : i];
    const int64_t base = job.list_type == kEnds ? total : 0;
    if (value < base)
      fail("entry {} of the group list is {}, which makes a size negative", i, value);
    const int64_t size = value - base;
    if (size > rows - total) fail("entry {} of the group list goes past the {} rows of x", i, rows);
    if (size == 0) continue;
    if (group < 0 || group >= groups)
      fail("entry {} of the group list names group {} of {}", i, group, groups);
    if (group <= previous_group) runs.push_back({total, total, std::vector<int64_t>(groups)});
    runs.back().sizes[group] = size;
    runs.back().end = total += size;
    previous_group = group;
  }
  return runs;
}

void multiply(const GroupedJob& job) {
  if (job.out.is_empty()) return;
  for (const Run& run : read_runs(job)) {
    grouped_matmul(slice(job.x, 0, run.begin, run.end), job.weight, {run.sizes},
                   slice(job.out, 0, run.begin, run.end), job.options);
  }
}

/// The one tensor of a list, or null if the list is null or empty.
const aclTensor* only(const aclTensorList* list, std::string_view name) {
  if (list == nullptr || list->tensors.empty()) return nullptr;
  if (list->tensors.size() > 1) {
    fail("{} has {} tensors, but the MX mode takes one", name, list->tensors.size());
  }
  return list->tensors[0];
}

struct GroupedMatmul {
  GivenOperand x;
  GivenOperand weight;
  const aclTensor* bias;
  const aclTensor* list;
  int64_t list_type;
  const aclTensor* out;
};

void check_mode(int64_t split_item, int64_t group_type, int64_t list_type, int64_t activation) {
  if (group_type == -1 || group_type == 2) {
    fail_as_unimplemented(std::format("groupType {}, only 0 (split along M)", group_type));
  }
  if (group_type != 0) fail("groupType must be -1, 0 or 2, not {}", group_type);
  if (split_item != 2 && split_item != 3) fail("splitItem must be 2 or 3, not {}", split_item);
  if (list_type < kEnds || list_type > kPairs)
    fail("groupListType must be 0, 1 or 2, not {}", list_type);
  if (activation != 0) fail("actType must be 0 in the MX mode, not {}", activation);
}

void plan_grouped_matmul(const GroupedMatmul& call, Steps& steps) {
  if (call.x.scales == nullptr) fail("the MX mode needs perTokenScaleOptional");
  if (call.list == nullptr) fail("groupType 0 needs groupListOptional");
  const Argument x = input(call.x.codes, "x");
  const Argument weight = input(call.weight.codes, "weight");
  const Argument scale = input(call.weight.scales, "scaleOptional");
  check_equal_widths(x, weight);
  x.check_rank(2, 2);
  weight.check_rank(3, 3);
  scale.check_rank(4, 4);

  // No flag says that the weights are [E, N, K]. Where N is K, only the scales do.
  const int64_t k = x.shape[1];
  const bool n_first = weight.shape[2] == k &&
                       (weight.shape[1] != k || (scale.shape[1] == k && scale.shape[2] != k));
  const MxOperand a = mx_operand(x, input(call.x.scales, "perTokenScaleOptional"), Side::left,
                                 false, ScaleLayout::ascend, steps);
  const MxOperand b = mx_operand(weight, scale, Side::right, n_first, ScaleLayout::ascend, steps);
  check_not_transposed(x);
  if (x.dtype == DType::e2m1 && k % 2 != 0) fail("K is {}, but must be even for mxfp4", k);
  const int64_t groups = weight.shape[0];
  if (groups < 1 || groups > kMaxGroups)
    fail("weight has {} groups, but must have 1 to {}", groups, kMaxGroups);

  GroupedJob job{a.view,
                 b.view,
                 input(call.list, "groupListOptional"),
                 call.list_type,
                 output(call.out, "out"),
                 {}};
  job.list.check_dtype({DType::int64});
  job.list.check_shape({call.list_type == kPairs ? Dims{groups, 2} : Dims{groups}});
  job.out.check_dtype(kFloats);
  job.out.check_shape({matmul_shape(x.shape, b.view.shape()).without(0)});
  if (is_given(call.bias)) {
    if (x.dtype != DType::e2m1) fail("biasOptional must be null for FP8 operands");
    job.options.bias =
        bias_argument(call.bias, "biasOptional", DType::float32, {{groups, job.out.shape[1]}});
  }
  steps.push_back([job] { multiply(job); });
}

}  // namespace
}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

aclnnStatus aclnnGroupedMatmulV5GetWorkspaceSize(
    const aclTensorList* x, const aclTensorList* weight, const aclTensorList* biasOptional,
    const aclTensorList* scaleOptional, const aclTensorList* offsetOptional,
    const aclTensorList* antiquantScaleOptional, const aclTensorList* antiquantOffsetOptional,
    const aclTensorList* perTokenScaleOptional, const aclTensor* groupListOptional,
    const aclTensorList* activationInputOptional, const aclTensorList* activationQuantScaleOptional,
    const aclTensorList* activationQuantOffsetOptional, int64_t splitItem, int64_t groupType,
    int64_t groupListType, int64_t actType, aclIntArray*, aclTensorList* out,
    aclTensorList* activationFeatureOutOptional, aclTensorList* dynQuantScaleOutOptional,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"x", x}, {"weight", weight}, {"out", out}});
    const bool has_scale = scaleOptional != nullptr && !scaleOptional->tensors.empty();
    check_mx_mode(has_scale ? scaleOptional->tensors[0] : nullptr, "scaleOptional");
    check_mode(splitItem, groupType, groupListType, actType);
    const std::pair<std::string_view, const aclTensorList*> unused[] = {
        {"offsetOptional", offsetOptional},
        {"antiquantScaleOptional", antiquantScaleOptional},
        {"antiquantOffsetOptional", antiquantOffsetOptional},
        {"activationInputOptional", activationInputOptional},
        {"activationQuantScaleOptional", activationQuantScaleOptional},
        {"activationQuantOffsetOptional", activationQuantOffsetOptional},
        {"activationFeatureOutOptional", activationFeatureOutOptional},
        {"dynQuantScaleOutOptional", dynQuantScaleOutOptional}};
    for (const auto& [name, list] : unused) check_left_out({{name, only(list, name)}});
    plan_grouped_matmul({{only(x, "x"), only(perTokenScaleOptional, "perTokenScaleOptional")},
                         {only(weight, "weight"), only(scaleOptional, "scaleOptional")},
                         only(biasOptional, "biasOptional"),
                         groupListOptional,
                         groupListType,
                         only(out, "out")},
                        steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnGroupedMatmulV5)
