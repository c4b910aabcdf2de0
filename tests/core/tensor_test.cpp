#include "support/harness.h"

namespace nibblas::test {
namespace {

TEST(Tensor, OddRowsOf4BitElementsEndInAPaddingNibble) {
  EXPECT_EQ(contiguous_strides(DType::e2m1, {2, 3, 5}), (Dims{18, 6, 1}));
  EXPECT_EQ(contiguous_bytes(DType::e2m1, {2, 3, 5}), 18);
  EXPECT_EQ(contiguous_bytes(DType::e2m1, {}), 1);
  EXPECT_EQ(contiguous_bytes(DType::bfloat16, {2, 0, 5}), 0);
}

TEST(Tensor, ImpossibleShapesAreRefused) {
  EXPECT_ERROR(Tensor(DType::float32, {2, -1}), ValueError, "negative");
  EXPECT_ERROR(Tensor(DType::float32, {int64_t{1} << 32, int64_t{1} << 32}), ValueError,
               "too large");
  EXPECT_ERROR(Tensor(DType::e2m1, {0, INT64_MAX}), ValueError, "too large");
  EXPECT_ERROR(Dims::filled(kMaxRank + 1, 1), ValueError, "at most 16 axes");
  EXPECT_ERROR(BlockTensor({Format::mxfp4, {4, 32}, 2}), ValueError, "axis 2 is out of range");
}

TEST(Tensor, NamesIgnoreCaseAndErrorsListThem) {
  EXPECT_EQ(parse_dtype("BF16"), DType::bfloat16);
  EXPECT_EQ(parse_dtype("bfloat16"), DType::bfloat16);
  EXPECT_EQ(parse_scale_order("k_inner"), ScaleOrder::k_inner);
  for (const Format format : all_formats()) EXPECT_EQ(parse_format(name(format)), format);
  EXPECT_ERROR(parse_format(""), ValueError, "choose from mxfp4, mxfp4_e1m2");
}

TEST(BlockSpec, ScaleShapes) {
  const auto shape = [](int axis, ScaleLayout layout, ScaleOrder order) {
    return BlockSpec{Format::mxfp4, {130, 70}, axis, layout, order}.scale_shape();
  };
  EXPECT_EQ(shape(-1, ScaleLayout::plain, ScaleOrder::follow), (Dims{130, 3}));
  EXPECT_EQ(shape(0, ScaleLayout::plain, ScaleOrder::follow), (Dims{5, 70}));
  EXPECT_EQ(shape(-1, ScaleLayout::ascend, ScaleOrder::k_inner), (Dims{130, 2, 2}));
  EXPECT_EQ(shape(-1, ScaleLayout::ascend, ScaleOrder::k_outer), (Dims{2, 130, 2}));
  EXPECT_EQ(shape(0, ScaleLayout::ascend, ScaleOrder::follow), (Dims{3, 70, 2}));
  EXPECT_EQ(shape(0, ScaleLayout::ascend, ScaleOrder::k_inner), (Dims{70, 3, 2}));
}

}  // namespace
}  // namespace nibblas::test
