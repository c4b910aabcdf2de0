#include "nibblas/ascend_per_group.h"

#include "support/harness.h"

namespace nibblas::ascend {
namespace {

TEST(AscendPerGroup, RoundsWeightsToE4M3AndCutsFactors) {
  const float factor = 2.001F;  // 2 in 19 bits
  uint64_t word = 0;
  to_scale_words({&factor, DType::float32, {1}}, {}, {&word, DType::uint64, {1}});
  EXPECT_EQ(word, 0x400040000000U);
  const TensorView scalar(&factor, DType::float32, {});
  EXPECT_ERROR(to_scale_words({&factor, DType::float32, {1}}, scalar, {&word, DType::uint64, {1}}),
               ValueError, "the offsets have shape []");

  const std::vector<uint8_t> ones(64, 0x38);
  const std::vector<uint8_t> threes(32, 0x55);
  const uint16_t scales[] = {0x3F84, 0x3F00};  // 3 x 1.03125 rounds to 3, and 3 x 0.5 is exact
  const TensorView a(ones.data(), DType::e4m3, {1, 64});
  PerGroupWeight weight{{threes.data(), DType::e2m1, {1, 64}},
                        {scales, DType::bfloat16, {1, 2}},
                        {&word, DType::uint64, {1}}};
  float sum = 0;
  const MutableTensorView out(&sum, DType::float32, {1, 1});
  per_group_matmul(a, weight, out);
  EXPECT_EQ(sum, 32 * (3 + 1.5F) * 2);

  EXPECT_ERROR(per_group_matmul(weight.codes, weight, out), TypeError, "a must be e4m3, not e2m1");
  weight.scales.shape = {1, 1};
  EXPECT_ERROR(per_group_matmul(a, weight, out), ValueError, "scales [1, 1]");
}

}  // namespace
}  // namespace nibblas::ascend
