// Products under rule 1, which must have the CPU's bits.

#include <cmath>

#include "cuda/mirror.h"

namespace nibblas::test {
namespace {

constexpr Format kFourBit[] = {Format::mxfp4, Format::mxfp4_e1m2};
constexpr MatmulOptions kExact{.accumulate = Accumulate::exact};

/// Each row has both ends of a span of its own, up to `span`, from `lowest`.
Drawn spanning(Dice& dice, Format format, int64_t rows, int64_t blocks, int lowest, int span) {
  const Drawn x = Drawn::blocks(format, rows, 32 * blocks, SampleData::full, dice.bits());
  for (int64_t row = 0; row < rows; ++row) {
    const int own = row % 3 == 0 ? span : dice.between(0, span);
    for (int64_t block = 0; block < blocks; ++block)
      x.scale(row, block) =
          lowest + (block < 2 ? static_cast<int>(block) * own : dice.between(0, own));
  }
  return x;
}

TEST(CudaExact, TakesAnyShapeOrientationAndLayout) {
  Dice dice(1);
  for (int turn = 0; turn < 120; ++turn) {
    const int64_t depth = dice.among({0, 1, 31, 32, 33, 64, 95, 160, 1056});
    const auto data = dice.among({SampleData::full, SampleData::outliers, SampleData::wide});
    const auto draw = [&](int64_t rows) {
      return Drawn::blocks(kFourBit[dice.coin()], rows, depth, data, dice.bits(), dice.coin(),
                           static_cast<ScaleLayout>(dice.between(0, 3)));
    };
    const Drawn a = draw(dice.among({0, 1, 2, 15, 16, 17, 32, 33}));
    const Drawn b = draw(depth > 1000 ? 9 : dice.among({1, 3, 8, 9, 16, 47, 48, 49, 130}));
    const DType dtype = dice.among({DType::float32, DType::bfloat16, DType::float16});
    EXPECT_TRUE(same_product(a.as_a(), b.as_b(), {}, dtype)) << "turn " << turn;
  }
}

TEST(CudaExact, HoldsOnBothSidesOfEachPlane) {
  Dice dice(2);
  for (const Format format : kFourBit) {
    for (const int left : {0, 3, 4, 5, 10, 11, 12, 17, 18, 19}) {
      for (const int right : {3, 10, 17}) {
        const Drawn a = spanning(dice, format, 34, 3, 120, left);
        const Drawn b = spanning(dice, Format::mxfp4, 19, 3, 110, right);
        EXPECT_TRUE(same_product(a.as_a(), b.as_b())) << left << " x " << right;
        EXPECT_TRUE(same_product(b.as_a(), a.as_b())) << right << " x " << left;
      }
    }
  }
}

TEST(CudaExact, RoundsSubnormalsAndOverflowOnce) {
  Dice dice(3);
  for (const int lowest : {0, 85, 96, 104, 112, 200, 237}) {
    for (const int span : {2, 17}) {
      const Drawn a = spanning(dice, Format::mxfp4, 9, 4, lowest, span);
      for (const int other : {0, 160, 237}) {
        const Drawn b = spanning(dice, Format::mxfp4, 20, 4, other, span);
        EXPECT_TRUE(same_product(a.as_a(), b.as_b())) << lowest << " x " << other;
      }
    }
  }
}

TEST(CudaExact, MixesPanelsWithNaNAndZerosAndDistantScales) {
  Dice dice(4);
  const Drawn a = spanning(dice, Format::mxfp4, 70, 40, 125, 2);
  const Drawn b = spanning(dice, Format::mxfp4, 50, 40, 125, 5);
  a.scale(1, 39) = b.scale(7, 0) = a.scale(40, 2) = 255;
  a.fill_block(1, 39, 0);
  a.scale(2, 33) = 0;
  a.fill_block(2, 33, 0x80);
  for (int block = 0; block < 40; ++block) b.fill_block(3, block, 0);
  a.scale(33, 5) = b.scale(49, 1) = 200;
  EXPECT_TRUE(same_product(a.as_a(), b.as_b()));
}

/// A tie in float32, which a term `distance` binades below the largest decides.
TEST(CudaExact, LetsTheSmallestTermDecideATie) {
  for (const int distance : {17, 18, 30, 60, 120}) {
    for (const uint8_t last : {0x00, 0x01, 0x09}) {
      const Drawn a = Drawn::blocks(Format::mxfp4, 1, 32 * 1026, SampleData::full, 1);
      const Drawn b = Drawn::blocks(Format::mxfp4, 1, 32 * 1026, SampleData::full, 1);
      for (int block = 0; block < 1026; ++block) {
        a.fill_block(0, block, block < 1024 ? 0x66 : block == 1024 ? 0x06 : 0);
        b.fill_block(0, block, block < 1024 ? 0x66 : block == 1024 ? 0x06 : 0x01);
        a.scale(0, block) = block < 1024 ? 127 : block == 1024 ? 114 : 127 - distance;
        b.scale(0, block) = block < 1025 ? 127 : 127 - distance;
      }
      cuda::bytes_of(a.block_tensor->codes.data)[16 * 1025] = last;
      EXPECT_TRUE(same_product(a.as_a(), b.as_b())) << distance << ", " << int{last};
    }
  }
}

TEST(CudaExact, SplitsKBeforeInt32Overflows) {
  for (const int64_t blocks : {4096, 4097, 5400}) {
    const Drawn x = Drawn::blocks(Format::mxfp4_e1m2, 2, 32 * blocks, SampleData::full, 5);
    for (int64_t block = 0; block < blocks; ++block) {
      x.fill_block(0, block, 0x77);
      x.scale(0, block) = block == 0 ? 127 : 131;
    }
    x.scale(1, blocks - 1) = 140;
    EXPECT_TRUE(same_product(x.as_a(), x.as_b()));
  }
}

TEST(CudaExact, GivesAnyPairTheExactSum) {
  Dice dice(6);
  for (int turn = 0; turn < 144; ++turn) {
    const int64_t depth = dice.among({1, 16, 33, 80, 128});
    const auto data = dice.among({SampleData::full, SampleData::gaussian, SampleData::wide});
    const auto draw = [&](int kind, int64_t rows) {
      if (kind >= 3)
        return Drawn::blocks(all_formats()[kind - 3], rows, depth, data, dice.bits(), dice.coin(),
                             static_cast<ScaleLayout>(dice.between(0, 3)));
      const DType dtype = kFloatTypes[kind];
      return Drawn::dense(dtype, rows, depth, dtype == DType::float16 ? SampleData::gaussian : data,
                          dice.bits(), dice.coin());
    };
    const Drawn a = draw(turn / 12, dice.among({1, 5, 33}));
    const Drawn b = draw(turn % 12, dice.among({2, 17, 49}));
    EXPECT_TRUE(same_product(a.as_a(), b.as_b(), kExact)) << "turn " << turn;
  }
}

TEST(CudaExact, TakesEveryBitPattern) {
  Dice dice(7);
  for (const Format format : all_formats()) {
    const BlockTensor b = random_blocks(dice, {format, {40, 20}, 0});
    for (const DType dtype : kFloatTypes)
      EXPECT_TRUE(same_product(random_bytes(dice, dtype, {20, 40}), b, kExact)) << name(format);
  }
}

TEST(CudaExact, AppliesTheEpilogue) {
  Dice dice(8);
  const auto dtype = [&] { return dice.among({DType::float32, DType::bfloat16, DType::float16}); };
  for (int turn = 0; turn < 48; ++turn) {
    const int64_t rows = dice.among({1, 33});
    const int64_t columns = dice.among({2, 16, 50, 104});
    const auto draw = [&](int64_t count) {
      BlockSpec spec{dice.among({Format::mxfp4, Format::nvfp4}), {count, 64}};
      if (spec.format == Format::nvfp4 && dice.coin()) spec.global_scope = GlobalScope::row;
      const BlockTensor x(spec);
      quantize(random_floats(dice, DType::float32, spec.shape), x);
      return x;
    };
    const BlockTensor a = draw(rows);
    const BlockTensor b = draw(columns);
    const bool gated = turn % 2 == 1;
    const Tensor bias = random_floats(dice, dtype(), {columns});
    const Tensor residual = random_floats(dice, dtype(), {rows, gated ? columns / 2 : columns});
    MatmulOptions options = kExact;
    if (gated) options.activation = Activation::swiglu_oai;
    if (turn / 2 % 2 == 1) options.bias = bias;
    if (turn / 4 % 2 == 1) options.residual = residual;
    EXPECT_TRUE(same_product(a, BlockView(b).transposed(), options, dtype())) << "turn " << turn;
  }
}

TEST(CudaExact, AddsToATransposedOutputInPlace) {
  Dice dice(9);
  const Drawn a = Drawn::blocks(Format::mxfp4, 20, 64, SampleData::gaussian, 1);
  const Drawn b = Drawn::blocks(Format::mxfp4, 30, 64, SampleData::gaussian, 2);
  const Tensor stored = random_floats(dice, DType::bfloat16, {30, 20});
  Mirror mirror;
  const MutableTensorView out = mirror(stored.transposed());
  cuda::matmul(mirror.operand(a.as_a()), mirror.operand(b.as_b()), out, {.residual = out}, nullptr);
  matmul(a.as_a(), b.as_b(), stored.transposed(), {.residual = stored.transposed()});
  EXPECT_TRUE(mirror.matches_host());
}

TEST(CudaExact, TakesBatchesVectorsAndGroups) {
  Dice dice(10);
  const auto draw = [&](const Dims& shape, int axis) {
    const BlockTensor x({Format::mxfp4, shape, axis});
    quantize(random_floats(dice, DType::float32, shape), x);
    return x;
  };
  const BlockTensor experts = draw({3, 64, 10}, 1);
  EXPECT_TRUE(same_product(draw({2, 1, 5, 64}, 3), experts));
  EXPECT_TRUE(same_product(draw({64}, 0), experts));
  EXPECT_TRUE(same_product(draw({2, 20, 64}, 2), draw({64}, 0)));

  // With K outer, the last group begins in the middle of a byte.
  const BlockTensor rows = draw({64, 40}, 0);
  const BlockView a = BlockView(rows).transposed();
  const Tensor bias = random_floats(dice, DType::float32, {3, 10});
  const Tensor out = random_bytes(dice, DType::float32, {40, 10});
  const int64_t sizes[] = {19, 0, 21};
  Mirror mirror;
  cuda::grouped_matmul(mirror(a), mirror(BlockView(experts)), {sizes}, mirror(out),
                       mirror.options({.bias = bias}), nullptr);
  grouped_matmul(a, experts, {sizes}, out, {.bias = bias});
  EXPECT_TRUE(mirror.matches_host());
}

TEST(CudaExact, RefusesWhatIsOnlyForTheCpu) {
  const Drawn x = Drawn::blocks(Format::mxfp4, 4, 32, SampleData::full, 1);
  const Tensor host(DType::float32, {4, 4});
  Mirror mirror;
  const Operand a = mirror.operand(x.as_a());
  const Operand b = mirror.operand(x.as_b());
  const MutableTensorView out = mirror(host);
  EXPECT_ERROR(cuda::matmul(a, pack(x.as_b()), out, {}, nullptr), TypeError, "prepacked");
  EXPECT_ERROR(cuda::matmul(a, b, out, {.tiling = Tiling()}, nullptr), ValueError, "tiling");
  EXPECT_ERROR(cuda::matmul(a, x.as_b(), out, {}, nullptr), ValueError, "b is not in device");
  EXPECT_ERROR(cuda::matmul(a, b, out, {.residual = host}, nullptr), ValueError, "residual is not");
  EXPECT_ERROR(cuda::matmul(a, a, out, {}, nullptr), ValueError, "blocks along K");
}

}  // namespace
}  // namespace nibblas::test
