#include "aclnn/operand.h"
#include "aclnnop/aclnn_grouped_matmul_v5.h"

namespace nibblas::test {
namespace {

std::shared_ptr<aclTensorList> list_of(const std::optional<Data>& data, int copies = 1) {
  std::vector<const aclTensor*> tensors;
  while (data && std::ssize(tensors) < copies) tensors.push_back(data->create());
  return {aclCreateTensorList(tensors.data(), tensors.size()), aclDestroyTensorList};
}

Data sizes(const std::vector<uint64_t>& values) { return Data::of(ACL_INT64, {3}, values); }

/// 7 rows, in 3 groups.
struct Grouped {
  Operand x = Operand::mx(kFp4, {7, 70});
  Operand weight = Operand::mx(kFp4, {3, 70, 4}, false);
  Data out = Data(ACL_FLOAT, {7, 4});
  std::optional<Data> list = sizes({2, 0, 4});
  int64_t list_type = 1;
  std::optional<Data> bias = {};
  std::optional<Data> offset = {};
  int64_t split_item = 3;
  int64_t group_type = 0;
  int64_t activation = 0;
  int weights = 1;

  aclnnStatus prepare(uint64_t* size, aclOpExecutor** executor) const {
    return aclnnGroupedMatmulV5GetWorkspaceSize(
        list_of(x.codes).get(), list_of(weight.codes, weights).get(), list_of(bias).get(),
        list_of(weight.scales).get(), list_of(offset).get(), nullptr, nullptr,
        list_of(x.scales).get(), or_null(list), nullptr, nullptr, nullptr, split_item, group_type,
        list_type, activation, nullptr, list_of(out).get(), nullptr, nullptr, size, executor);
  }
  aclnnStatus run() const {
    return run_phases([&](auto... results) { return prepare(results...); }, aclnnGroupedMatmulV5);
  }

  /// The first rows belong to these groups, and the rest are unwritten.
  bool has_rows_of(const Shape& groups) const {
    bool all = true;
    for_each_index(out.shape, [&](const Shape& at) {
      if (at[0] >= std::ssize(groups)) {
        all &= out.bits(at) == 0xFFFFFFFF;
      } else {
        const int64_t group = groups[at[0]];
        all &=
            is_sum(out, {group, at[0], at[1]}, x, weight, bias ? bias->value({group, at[1]}) : 0);
      }
    });
    return all;
  }
};

TEST(AclnnGroupedMatmul, ReadsEveryKindOfList) {
  const Data lists[] = {sizes({2, 2, 6}), sizes({2, 0, 4}).padded(2),
                        Data::of(ACL_INT64, {3, 2}, {0, 2, 2, 4, 1, 0})};
  for (int type = 0; type < 3; ++type) {
    const Grouped call{
        .list = lists[type], .list_type = type, .bias = Data::random(ACL_FLOAT, {3, 4})};
    EXPECT_OK(call.run());
    EXPECT_TRUE(call.has_rows_of({0, 0, 2, 2, 2, 2})) << type;
  }
  const Grouped shuffled{.list = Data::of(ACL_INT64, {3, 2}, {2, 1, 0, 3, 1, 3}), .list_type = 2};
  EXPECT_OK(shuffled.run());
  EXPECT_TRUE(shuffled.has_rows_of({2, 0, 0, 0, 1, 1, 1}));
}

TEST(AclnnGroupedMatmul, TakesWeightsEitherWayRound) {
  for (const int64_t n : {5, 70}) {
    const Operand stored = Operand::mx(ACL_FLOAT8_E5M2, {3, n, 70});
    for (const Operand& weight :
         {stored, stored.transposed(), Operand::mx(kFp8, {3, 70, n}, false)}) {
      const Grouped call{Operand::mx(kFp8, {7, 70}).padded(1), weight,
                         Data(ACL_FLOAT, {7, n}).padded()};
      EXPECT_OK(call.run());
      EXPECT_TRUE(call.has_rows_of({0, 0, 2, 2, 2, 2})) << n;
    }
  }
}

TEST(AclnnGroupedMatmul, ReadsTheListInTheSecondPhase) {
  Grouped call{.list = sizes({0})};
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  EXPECT_OK(call.prepare(&size, &executor));
  call.list->set_bits({1}, 2);
  EXPECT_OK(aclnnGroupedMatmulV5(nullptr, size, executor, nullptr));
  EXPECT_TRUE(call.has_rows_of({1, 1}));
}

aclnnStatus refusal(const Grouped& call) {
  const aclnnStatus status = call.run();
  EXPECT_TRUE(call.has_rows_of({}));
  return status;
}

TEST(AclnnGroupedMatmul, RefusesBeforeWriting) {
  EXPECT_INVALID(refusal({.list = sizes({2, 2, 4})}), "goes past the 7 rows");
  EXPECT_INVALID(refusal({.list = sizes({2, INT64_MAX, 4})}), "goes past");
  EXPECT_INVALID(refusal({.list = sizes({2, UINT64_MAX, 4})}), "negative");
  EXPECT_INVALID(refusal({.list = sizes({2, 1, 4}), .list_type = 0}), "negative");
  EXPECT_INVALID(refusal({.list = Data::of(ACL_INT64, {3, 2}, {0, 1, 3, 1}), .list_type = 2}),
                 "names group 3");
  EXPECT_INVALID(refusal({.list = Data(ACL_INT32, {3})}), "must be int64");
  EXPECT_INVALID(refusal({.list = std::nullopt}), "needs groupListOptional");
  EXPECT_INVALID(refusal({.list_type = 2}), "must have shape [3, 2]");
  EXPECT_INVALID(refusal({.list_type = 3}), "groupListType");
  EXPECT_INVALID(refusal({.bias = Data(ACL_FLOAT, {4})}), "must have shape [3, 4]");
  EXPECT_INVALID(refusal({.offset = Data(ACL_FLOAT, {4})}), "offsetOptional must be null");
  EXPECT_INVALID(refusal({.split_item = 0}), "splitItem");
  EXPECT_INVALID(refusal({.group_type = 2}), "does not implement groupType 2");
  EXPECT_INVALID(refusal({.group_type = 1}), "groupType must be");
  EXPECT_INVALID(refusal({.activation = 1}), "actType");
  EXPECT_INVALID(refusal({.weights = 2}), "weight has 2 tensors");
  EXPECT_NULL_POINTER(refusal({.weights = 0}), "weight");
  EXPECT_INVALID(refusal({.x = {Data(kFp4, {7, 70})}}), "needs perTokenScaleOptional");
  EXPECT_INVALID(refusal({.x = Operand::mx(kFp8, {7, 70})}), "weight is e2m1");
  EXPECT_INVALID(refusal({.x = Operand::mx(kFp4, {70, 8}, false).transposed()}), "transposed");
  EXPECT_INVALID(refusal({.weight = {Data(kFp4, {3, 70, 4})}}), "does not implement this mode");
  EXPECT_INVALID(refusal({.weight = Operand::mx(kFp4, {0, 70, 4}, false)}), "1 to 1024");
  EXPECT_INVALID(refusal({.out = Data(ACL_FLOAT, {6, 4})}), "must have shape [7, 4]");
  EXPECT_INVALID(refusal({.x = Operand::mx(kFp8, {7, 70}),
                          .weight = Operand::mx(kFp8, {3, 4, 70}),
                          .bias = Data(ACL_FLOAT, {3, 4})}),
                 "null for FP8");
}

}  // namespace
}  // namespace nibblas::test
