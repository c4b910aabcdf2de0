#include <cmath>
#include <limits>

#include "support/operands.h"

namespace nibblas::test {
namespace {

std::set<int> distinct(const void* data, int64_t bytes, int mask) {
  std::set<int> values;
  for (int64_t i = 0; i < bytes; ++i) values.insert(static_cast<const uint8_t*>(data)[i] & mask);
  return values;
}

TEST(Sample, EachKindDrawsItsCodesAndScales) {
  const BlockSpec spec{Format::mxfp4_e1m2, {64, 2048}};
  const auto draw = [&](SampleData data) { return draw_operands(spec, spec, data, 0).a; };
  const auto codes = [&](const BlockTensor& x) {
    return distinct(x.codes.data, spec.code_bytes(), 15);
  };
  const auto scales = [&](const BlockTensor& x) {
    return distinct(x.scales, spec.scale_bytes(), 255);
  };
  EXPECT_EQ(codes(draw(SampleData::sample)), (std::set{0, 4, 12}));
  EXPECT_EQ(scales(draw(SampleData::sample)), (std::set{127, 128, 129}));
  EXPECT_EQ(codes(draw(SampleData::full)).size(), 16U);
  EXPECT_EQ(*scales(draw(SampleData::wide)).begin(), 67);
  EXPECT_EQ(scales(draw(SampleData::wide)).size(), 121U);
  EXPECT_LT(*scales(draw(SampleData::gaussian)).rbegin(),
            *scales(draw(SampleData::student_t)).rbegin());
  EXPECT_LT(*scales(draw(SampleData::student_t)).rbegin(),
            *scales(draw(SampleData::outliers)).rbegin());
}

TEST(Sample, ValuesDependOnTheSeedAlone) {
  const auto product = [](bool flipped, uint64_t seed) {
    const ScaleLayout layout = flipped ? ScaleLayout::ascend : ScaleLayout::plain;
    const auto spec = [&](Dims shape, int axis) {
      return BlockSpec{Format::mxfp4, flipped ? shape.transposed() : shape,
                       flipped ? 1 - axis : axis, layout};
    };
    const auto [a, b] = draw_operands(spec({131, 75}, 1), spec({75, 259}, 0), SampleData::outliers,
                                      seed, {.threads = flipped ? 1 : 3});
    return flipped ? multiply(a.transposed(), b.transposed(), {}) : multiply(a, b, {});
  };
  EXPECT_TRUE(compare(product(false, 1), product(true, 1)).passed);
  EXPECT_FALSE(compare(product(false, 1), product(false, 2)).passed);
}

TEST(Sample, Float32SumsAreCalledExactOnlyWhenTheyAre) {
  const auto exact = [](const Matrix& a, const Matrix& b) {
    return sums_are_exact_in_float32(Stored(a).as_a(), Stored(b).as_b());
  };
  Matrix a = constant_matrix(Element::e2m1, 1, 33, 0);
  a.code(0, 0) = a.code(0, 32) = kOne;
  const Matrix ones = a;
  a.scale(0, 0) = 127 + 22;
  EXPECT_TRUE(exact(a, ones));
  a.scale(0, 0) = 127 + 24;
  EXPECT_FALSE(exact(a, ones));
  for (const uint8_t scale : {10, 250}) {
    const Matrix out_of_range = constant_matrix(Element::e2m1, 1, 1, kOne, scale);
    EXPECT_FALSE(exact(out_of_range, out_of_range));
  }
}

Comparison compare_values(std::vector<float> actual, std::vector<float> expected,
                          const Tolerance& tolerance = {}) {
  const Dims shape{1, std::ssize(actual)};
  return compare({actual.data(), DType::float32, shape}, {expected.data(), DType::float32, shape},
                 tolerance, 1);
}

TEST(Compare, SpecialValues) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float nan = std::nanf("");
  EXPECT_TRUE(compare_values({nan, kInfinity, -0.0F}, {-nan, kInfinity, 0.0F}).passed);
  EXPECT_EQ(
      compare_values({nan, 1, kInfinity, 1}, {1, nan, -kInfinity, kInfinity}, {9, 9, 0}).misses, 4);
}

TEST(Compare, TolerancesAndTheErrorRatio) {
  EXPECT_FALSE(compare_values({1}, {std::nextafter(1.0F, 2.0F)}).passed);
  EXPECT_TRUE(compare_values({13}, {8}, {0.5, 1, 0}).passed);
  EXPECT_FALSE(compare_values({13.5}, {8}, {0.5, 1, 0}).passed);
  EXPECT_TRUE(compare_values({1, 2, 7, 9}, {1, 2, 3, 4}, {0, 0, 0.5}).passed);
  const Comparison result = compare_values({1, 2, 7, 9}, {1, 2, 3, 4}, {0, 0, 0.49});
  EXPECT_FALSE(result.passed);
  EXPECT_EQ(result.largest_error, 5);
  ASSERT_EQ(result.first_misses.size(), 1U);
  EXPECT_EQ(result.first_misses[0].position, (Dims{0, 2}));
  EXPECT_EQ(result.first_misses[0].expected, 3);
  EXPECT_ERROR(compare_values({1}, {1}, {-1, 0, 0}), ValueError, "rtol must be");
}

}  // namespace
}  // namespace nibblas::test
