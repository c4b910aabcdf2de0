#include "support/harness.h"

namespace nibblas::test {
namespace {

using testing::HasSubstr;

std::string predict(std::string_view chip, DType dtype, const Dims& shape, const Dims& axes) {
  return to_string(ascend::predict_permute(ascend::find_chip(chip), dtype, shape, axes));
}

int key(DType dtype, const Dims& shape, const Dims& axes) {
  return ascend::predict_permute(ascend::find_chip("ascend960pr"), dtype, shape, axes).tiling_key;
}

TEST(AscendPermute, EachTemplateHasItsShapes) {
  EXPECT_EQ(key(DType::float32, {5000, 1, 5000}, {1, 0, 2}), 10000);
  EXPECT_EQ(key(DType::uint8, {3, 41666, 32}, {1, 0, 2}), 10001);
  EXPECT_EQ(key(DType::uint8, {3, 41667, 32}, {1, 0, 2}), 10004);
  EXPECT_EQ(key(DType::float32, {1'000'000, 4}, {1, 0}), 10002);
  EXPECT_EQ(key(DType::float32, {40'000, 40'000}, {-1, 0}), 10003);
  EXPECT_EQ(key(DType::float32, {16, 16, 16, 16, 16, 16}, {4, 3, 2, 1, 0, 5}), 10005);
  EXPECT_EQ(key(DType::float32, {1'000'000, 5}, {1, 0}), 10006);
}

TEST(AscendPermute, NibblesCountAsBytesIfTheLastAxisStays) {
  EXPECT_EQ(key(DType::e2m1, {1000, 10000, 64}, {1, 0, 2}), 10004);
  EXPECT_EQ(key(DType::e2m1, {1000, 10000, 62}, {1, 0, 2}), 10003);
  EXPECT_EQ(predict("ascend960dt", DType::hif4, {3, 2, 4}, {0, 2, 1}),
            "prediction: accepted; template B4_DOUBLE_SPLIT, tiling key 10009");
}

TEST(AscendPermute, RefusalsSayWhy) {
  EXPECT_THAT(predict("ascend950", DType::e2m1, {2, 2}, {1, 0}), HasSubstr("not transpose e2m1"));
  EXPECT_THAT(predict("ascend910b", DType::e4m3, {2, 2}, {1, 0}), HasSubstr("refused"));
  EXPECT_THAT(predict("ascend960pr", DType::int4, {2, 2}, {1, 0}), HasSubstr("refused"));
  EXPECT_THAT(predict("ascend960pr", DType::e2m1, {3, 2}, {1, 0}), HasSubstr("must be even"));
  EXPECT_THAT(predict("ascend960pr", DType::e2m1, {2, 3}, {1, 0}), HasSubstr("must be even"));
  EXPECT_THAT(predict("ascend950", DType::int8, Dims::filled(9, 2), {0, 1, 2, 3, 4, 5, 6, 7, 8}),
              HasSubstr("the limit is 8"));
  EXPECT_ERROR(predict("ascend950", DType::int8, {2, 2}, {0, 0}), ValueError, "repeated");
  EXPECT_ERROR(ascend::find_chip("ascend9"), ValueError, "choose from ascend910b1");
}

TEST(AscendPermute, SomeAcceptedCasesHaveNoKey) {
  EXPECT_THAT(predict("ascend950", DType::float64, {2, 2}, {1, 0}), HasSubstr("control CPU"));
  EXPECT_THAT(predict("ascend950", DType::int8, {0, 2}, {1, 0}), HasSubstr("no work"));
  EXPECT_THAT(predict("ascend910b", DType::int8, {2, 2}, {1, 0}), HasSubstr("accepted; ascend910"));
}

}  // namespace
}  // namespace nibblas::test
