// What the operators ask of the device, which only the emulator can count.

#include "cuda/emulator/emulator.h"
#include "cuda/mirror.h"

namespace nibblas::test {
namespace {

using cuda::emulator::Activity;

template <class Run>
Activity activity_of(Run run) {
  const int64_t before = cuda::emulator::activity.live_bytes;
  cuda::emulator::activity = {};
  run();
  const Activity found = cuda::emulator::activity;
  EXPECT_EQ(found.live_bytes, 0);
  cuda::emulator::activity.live_bytes = before;
  return found;
}

Activity activity_of(const Drawn& a, const Drawn& b, const cuda::PanelLimits& limits = {}) {
  const Tensor host(DType::float32, matmul_shape(shape_of(a.as_a()), shape_of(b.as_b())));
  Mirror mirror;
  const Operand left = mirror.operand(a.as_a());
  const Operand right = mirror.operand(b.as_b());
  const MutableTensorView out = mirror(host);
  return activity_of([&] { cuda::matmul(left, right, out, {}, limits, nullptr); });
}

Drawn mxfp4(int64_t rows) { return Drawn::blocks(Format::mxfp4, rows, 128, SampleData::full, 1); }

TEST(CudaActivity, OnlyRowsThatSpreadGetMorePlanes) {
  for (const auto& [format, foldable] : {std::pair{Format::mxfp4, 3}, {Format::mxfp4_e1m2, 4}}) {
    for (const auto& [beyond, planes] :
         {std::pair{0, 1}, {1, 2}, {7, 2}, {8, 3}, {14, 3}, {15, 0}}) {
      const Drawn a = Drawn::blocks(format, 32, 128, SampleData::full, 1);
      for (int row = 0; row < 16; ++row) {
        a.scale(row, 0) = 127;
        a.scale(row, 1) = 127 + foldable + beyond;
        a.scale(row, 2) = 0;
        a.fill_block(row, 2, 0x08);
      }
      const Activity found = activity_of(a, mxfp4(48));
      EXPECT_EQ(found.waits, 1);
      ASSERT_EQ(found.gemms.size(), planes > 0 ? 1 : 2);
      EXPECT_EQ(found.gemms[0].dtype, planes > 0 ? DType::int8 : DType::float64);
      EXPECT_EQ(found.gemms[0].m, 48);
      EXPECT_EQ(found.gemms[0].n, 16 + 16 * std::max(planes, 1));
    }
  }
}

TEST(CudaActivity, DecodingIsOneLaunchWithNoWorkspace) {
  const Activity found =
      activity_of(Drawn::dense(DType::bfloat16, 1, 128, SampleData::gaussian, 1), mxfp4(40));
  EXPECT_EQ(found.launches, 1);
  EXPECT_EQ(found.peak_bytes + found.waits + std::ssize(found.gemms), 0);
}

TEST(CudaActivity, WeightsAreExpandedFromSeventeenRowsInPanels) {
  const auto rows = [](int64_t count) {
    return Drawn::dense(DType::bfloat16, count, 128, SampleData::gaussian, 1);
  };
  EXPECT_TRUE(activity_of(rows(16), mxfp4(40)).gemms.empty());
  const Activity found = activity_of(rows(17), mxfp4(320), {.operand_bytes = 32 * 128 * 2});
  ASSERT_EQ(found.gemms.size(), 10);
  EXPECT_EQ(found.gemms[0].dtype, DType::bfloat16);
  EXPECT_EQ(found.waits, 0);
  EXPECT_LT(found.peak_bytes, 2 * 32 * 128 * 2);
}

TEST(CudaActivity, QuantizingRowsIsOneLaunchWithNoWorkspace) {
  Dice dice(1);
  const Tensor values = random_floats(dice, DType::bfloat16, {5, 64});
  const BlockTensor blocks({Format::mxfp4, values.shape});
  Mirror mirror;
  const MutableTensorView x = mirror(values);
  const MutableBlockView out = mirror(blocks);
  const Activity found = activity_of([&] {
    cuda::quantize(x, out, {}, nullptr);
    cuda::dequantize(out, x, nullptr);
  });
  EXPECT_EQ(found.launches, 2);
  EXPECT_EQ(found.peak_bytes + found.waits, 0);
}

TEST(CudaActivity, ACapturedProductDoesNotWait) {
  const Drawn x = mxfp4(20);
  const Tensor host(DType::float32, {20, 20});
  Mirror mirror;
  const Operand a = mirror.operand(x.as_a());
  const Operand b = mirror.operand(x.as_b());
  const MutableTensorView out = mirror(host);
  cuda::emulator::capturing = true;
  cuda::matmul(a, b, out, {}, nullptr);
  cuda::emulator::capturing = false;
  matmul(x.as_a(), x.as_b(), host);
  EXPECT_TRUE(mirror.matches_host());
}

}  // namespace
}  // namespace nibblas::test
