// Products under rule 2, whose order of summation is the device's own.

#include <cmath>

#include "cuda/mirror.h"

namespace nibblas::test {
namespace {

constexpr Format kWeightFormats[] = {Format::mxfp4, Format::mxfp4_e1m2, Format::nvfp4,
                                     Format::hif4};

std::vector<float> values_of(const Operand& operand) {
  std::vector<float> values(element_count(shape_of(operand)));
  const MutableTensorView out(values.data(), DType::float32, shape_of(operand));
  const auto* dense = std::get_if<TensorView>(&operand);
  dense != nullptr ? cast(*dense, out) : dequantize(std::get<BlockView>(operand), out);
  return values;
}

Tensor device_product(const Operand& a, const Operand& b) {
  const Tensor out(DType::float32, matmul_shape(shape_of(a), shape_of(b)));
  Mirror mirror;
  cuda::matmul(mirror.operand(a), mirror.operand(b), mirror(out), {}, kSmallPanels, nullptr);
  mirror.fetch();
  return out;
}

testing::AssertionResult within_device_bound(const Drawn& a, const Drawn& b) {
  const Tensor out = device_product(a.as_a(), b.as_b());
  const std::vector<float> x = values_of(a.as_a());
  const std::vector<float> y = values_of(b.as_a());
  const int64_t depth = shape_of(a.as_a())[1];
  for (int64_t i = 0; i < element_count(out.shape); ++i) {
    double sum = 0;
    double size = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term = double{x[i / out.shape[1] * depth + k]} * y[i % out.shape[1] * depth + k];
      sum += term;
      size += std::abs(term);
    }
    const float found = static_cast<const float*>(out.data)[i];
    if (std::abs(found - sum) <= static_cast<double>(depth + 8) * 0x1p-22 * size) continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << to_string(out.shape) << " is " << found << ", not "
           << sum << ", at K = " << depth;
  }
  return testing::AssertionSuccess();
}

TEST(CudaBounded, EveryPairMeetsTheBound) {
  Dice dice(1);
  for (int turn = 0; turn < 2 * 144; ++turn) {
    const int64_t depth = dice.among({0, 1, 15, 16, 17, 32, 33, 64, 96});
    const auto draw = [&](int kind, int64_t rows) {
      const SampleData data = SampleData::student_t;
      if (kind < 3) return Drawn::dense(kFloatTypes[kind], rows, depth, data, turn, dice.coin());
      return Drawn::blocks(all_formats()[kind - 3], rows, depth, data, turn + rows, dice.coin(),
                           static_cast<ScaleLayout>(dice.between(0, 3)));
    };
    const Drawn a =
        draw(turn / 12 % 12, turn < 144 ? dice.among({1, 9, 16}) : dice.among({17, 33}));
    EXPECT_TRUE(within_device_bound(a, draw(turn % 12, dice.among({1, 15, 17, 49}))))
        << "turn " << turn;
  }
}

/// These sums fit float32 in any order, so one wrong or missing term shows at any K.
TEST(CudaBounded, FewRowsGiveShortSumsExactly) {
  Dice dice(2);
  for (const Format format : kWeightFormats) {
    for (const int64_t rows : {1, 2, 3, 8, 9, 16, 17}) {
      const int64_t depth = dice.among({127, 128, 144, 1008, 1024, 1040, 2112});
      const Drawn a =
          Drawn::dense(rows % 8 == 1 ? kFloatTypes[dice.between(0, 2)] : DType::bfloat16, rows,
                       depth, SampleData::sample, 1);
      const Drawn b = Drawn::blocks(format, dice.among({15, 16, 17}), depth, SampleData::full, 2);
      if (scale_dtype(format) == DType::e8m0) {
        ASSERT_TRUE(sums_are_exact_in_float32(a.as_a(), b.as_b()));
        const Tensor bias = random_floats(dice, DType::float32, {shape_of(b.as_a())[0]});
        EXPECT_TRUE(same_product(a.as_a(), b.as_b(), {.bias = bias})) << name(format);
      } else {
        EXPECT_TRUE(within_device_bound(a, b)) << name(format);
      }
    }
  }
}

TEST(CudaBounded, NeverNarrowsAnOperand) {
  Dice dice(3);
  std::vector<float> ones(32 * 32);
  for (int i = 0; i < 32; ++i) ones[i * 33] = 1;
  const TensorView dense(ones.data(), DType::float32, {32, 32});
  const BlockTensor identity({Format::mxfp4, {32, 32}, 0});
  quantize(dense, identity);
  for (const DType dtype : kFloatTypes) {
    for (const int64_t rows : {1, 16, 17}) {
      const Tensor a = random_floats(dice, dtype, {rows, 32});
      EXPECT_EQ(values_of(device_product(a, identity)), values_of(a));
      EXPECT_EQ(values_of(device_product(a, dense)), values_of(a));
    }
  }
}

TEST(CudaBounded, SumsExtremeRowsAndColumnsExactly) {
  for (const int64_t rows : {2, 3, 16, 34}) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Drawn b = Drawn::blocks(Format::mxfp4, 20, 96, SampleData::full, 2);
      b.scale(0, 1) = 254;
      b.scale(9, 2) = 255;
      b.scale(12, 0) = b.scale(12, 1) = b.scale(12, 2) = 0;
      b.scale(19, 0) = b.scale(19, 2) = 190;
      b.fill_block(19, 0, 0x22);
      b.fill_block(19, 2, 0xAA);
      b.scale(4, 1) = 0;
      b.fill_block(4, 1, 0x80);
      b.fill_block(5, 0, 0x22);
      b.fill_block(5, 2, 0x22);
      b.scale(5, 2) = b.scale(5, 0);

      // Large terms cancel, in the last row and in column 19.
      std::vector<float> values =
          values_of(Drawn::dense(DType::float32, rows, 96, SampleData::sample, 1).as_a());
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(&values[96 * row], 32, &values[96 * row + 64]);
      values[96 * rows - 96] = 0x1p51F;
      values[96 * rows - 32] = -0x1p51F;
      const Tensor a(dtype, {rows, 96});
      cast({values.data(), DType::float32, a.shape}, a);
      EXPECT_TRUE(same_product(a, b.as_b()));
    }
  }
}

TEST(CudaBounded, PassesInfinityAndNaNOn) {
  const Drawn b = Drawn::blocks(Format::mxfp4, 20, 64, SampleData::full, 2);
  for (const DType dtype : kFloatTypes) {
    for (const int64_t rows : {2, 9, 20}) {
      std::vector<float> values(rows * 64, 1);
      values[3] = HUGE_VALF;
      values[127] = NAN;
      const Tensor a(dtype, {rows, 64});
      cast({values.data(), DType::float32, a.shape}, a);
      EXPECT_TRUE(same_product(a, b.as_b())) << name(dtype);
    }
  }
}

TEST(CudaBounded, TakesPaddedRepeatedAndMisalignedRows) {
  const Drawn whole = Drawn::dense(DType::bfloat16, 21, 80, SampleData::sample, 1);
  const Drawn dense = Drawn::dense(DType::bfloat16, 24, 64, SampleData::sample, 2);
  const Drawn blocks = Drawn::blocks(Format::mxfp4, 24, 64, SampleData::full, 3);
  for (const int64_t rows : {2, 20}) {
    for (const auto& [offset, stride] :
         {std::pair{0, 80}, {8, 80}, {1, 80}, {0, 65}, {0, 0}, {0, 8}}) {
      const TensorView a(cuda::bytes_of(whole.tensor->data) + 2 * offset, DType::bfloat16,
                         {rows, 64}, {stride, 1});
      EXPECT_TRUE(same_product(a, dense.as_b()));
      EXPECT_TRUE(same_product(a, blocks.as_b()));
    }
  }
}

}  // namespace
}  // namespace nibblas::test
