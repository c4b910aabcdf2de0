#include "nibblas/copy.h"

#include <cmath>

#include "nibblas/slice.h"
#include "nibblas/strides.h"
#include "support/harness.h"

namespace nibblas::test {
namespace {

uint32_t bits_from_double(double x, DType dtype) {
  uint32_t bits = 0;
  copy({&x, DType::float64, {}}, {&bits, dtype, {}});
  return bits;
}

TEST(Copy, RoundsFloat64Once) {
  // In float32 these would become ties, and then round to the even side.
  EXPECT_EQ(bits_from_double(1 + 0x1p-8 + 0x1p-40, DType::bfloat16), 0x3F81U);
  EXPECT_EQ(bits_from_double(-1 - 0x3p-8 + 0x1p-40, DType::bfloat16), 0xBF81U);
  EXPECT_EQ(bits_from_double(1 + 0x1p-11 + 0x1p-40, DType::float16), 0x3C01U);
  EXPECT_EQ(bits_from_double(0x1p-134 + 0x1p-170, DType::bfloat16), 1U);
  EXPECT_EQ(bits_from_double(1.0625 + 0x1p-40, DType::e4m3), 0x39U);

  EXPECT_EQ(bits_from_double(1 + 0x1p-8, DType::bfloat16), 0x3F80U);
  EXPECT_EQ(bits_from_double(1 + 0x1p-40, DType::float32), 0x3F800000U);
  EXPECT_EQ(bits_from_double(-1e300, DType::bfloat16), 0xFF80U);
  EXPECT_EQ(bits_from_double(-1e-300, DType::float16), 0x8000U);
  EXPECT_GT(bits_from_double(std::nan(""), DType::bfloat16), 0x7F80U);
}

TEST(Copy, WritesThroughASliceOfAMutableView) {
  const uint8_t codes = 0xF3;  // 1.5 and -6
  std::array<double, 6> values = {};
  const MutableTensorView all(values.data(), DType::float64, {3, 2});
  copy({&codes, DType::e2m1, {2}}, select(slice(all, 0, 1, 3), 1, 1));
  EXPECT_EQ(values, (std::array<double, 6>{0, 0, 0, 1.5, 0, -6}));
  EXPECT_ERROR(copy(all, all), ValueError, "overlaps x");
  EXPECT_ERROR(copy(all, Tensor(DType::float32, {2, 3})), ValueError, "out has shape [2, 3]");
  EXPECT_ERROR(copy(all, Tensor(DType::int32, {3, 2})), TypeError, "to int32");
}

TEST(Strides, ReachBothWays) {
  const Reach reach = reach_of({3, 4}, {-10, 2}, "x");
  EXPECT_EQ(std::pair(reach.begin, reach.end), (std::pair<int64_t, int64_t>(-20, 7)));
  check_distinct_elements({3, 4}, {-7, 2}, "x");
  EXPECT_ERROR(check_distinct_elements({3, 4}, {-6, 2}, "x"), ValueError, "x overlaps itself");
}

}  // namespace
}  // namespace nibblas::test
