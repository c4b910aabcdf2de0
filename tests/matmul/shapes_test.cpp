// Shapes, layouts, strides and tiles, bit for bit against the reference.

#include "support/operands.h"

namespace nibblas::test {
namespace {

ON_EVERY_ISA(MatmulShapes);

Storage random_storage(Random& random) {
  return {random.coin(), random.among({ScaleLayout::plain, ScaleLayout::ascend}), random.coin(),
          random.among({0, 0, 1, 7})};
}

/// Scale spans that reach every tier, with some zero blocks and now and then a NaN.
Matrix random_operand(Random& random, int64_t rows, int64_t depth) {
  const int span = random.among({0, 2, 3, 4, 5, 7, 9, 14, 30, 120, 254});
  const int low = span > 100 ? 127 - span / 2 : random.between(105, 125);
  Matrix matrix =
      random.matrix(random.among({Element::e2m1, Element::e1m2}), rows, depth, low, low + span);
  for (int i = 0; i < 4 && rows * depth > 0; ++i) {
    const int row = random.between(0, static_cast<int>(rows) - 1);
    const int64_t block = random.between(0, static_cast<int>(matrix.blocks) - 1);
    for (int64_t k = 32 * block; k < std::min(32 * block + 32, depth); ++k)
      matrix.code(row, k) &= 8;
    matrix.scale(row, block) = random.between(0, 9) == 0 ? 255 : random.between(0, 254);
  }
  return matrix;
}

/// An output of any type and orientation, with guard bytes between and around its elements.
class GuardedOutput {
 public:
  GuardedOutput(Random& random, int64_t m, int64_t n) {
    const DType dtype = random.among({DType::float32, DType::bfloat16, DType::float16});
    const int64_t step = random.among({1, 1, 1, 2});
    const int64_t gap = random.among({0, 3});
    const Dims strides =
        random.between(0, 4) > 0 ? Dims{n * step + gap, step} : Dims{step, m * step + gap};
    element_bytes_ = storage_bits(dtype) / 8;
    bytes_.assign((m * strides[0] + n * strides[1]) * element_bytes_ + 128, kGuard);
    view = {bytes_.data() + 64, dtype, {m, n}, strides};
  }

  bool guards_are_intact() {
    for (int64_t i = 0; i < view.shape[0]; ++i) {
      for (int64_t j = 0; j < view.shape[1]; ++j) {
        const int64_t offset = (i * view.strides[0] + j * view.strides[1]) * element_bytes_;
        std::memset(bytes_.data() + 64 + offset, kGuard, element_bytes_);
      }
    }
    return std::ranges::count(bytes_, kGuard) == std::ssize(bytes_);
  }

  MutableTensorView view;

 private:
  static constexpr uint8_t kGuard = 0xA5;
  std::vector<uint8_t> bytes_;
  int element_bytes_;
};

TEST_P(MatmulShapes, RandomProblems) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int m = random.between(0, random.among({3, 40, 70}));
    const int n = random.between(0, random.among({3, 60, 150}));
    const int k = random.between(0, random.among({4, 100, 400}));
    const Matrix a = random_operand(random, m, k);
    const Matrix b = random_operand(random, n, k);
    std::vector<float> expected = reference::product(a, b);

    MatmulOptions options;
    std::vector<float> bias(n);
    if (random.coin()) {
      for (float& x : bias) x = static_cast<float>(random.between(-9999, 9999)) / 37;
      for (size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % n];
      options.bias = TensorView(bias.data(), DType::float32, {n});
    }
    if (random.coin()) {
      options.tiling = Tiling{int64_t{16} * random.between(1, 3),
                              int64_t{16} * random.between(1, 7),
                              int64_t{64} * random.between(1, 4),
                              {random.between(1, 3), random.between(0, 1)}};
    }
    const Stored stored_a(a, random_storage(random));
    const Stored stored_b(b, random_storage(random));
    const Operand right =
        random.coin() ? Operand(pack(stored_b.as_b(), context())) : stored_b.as_b();
    GuardedOutput out(random, m, n);
    matmul(stored_a.as_a(), right, out.view, options, context(random.between(1, 3)));
    ASSERT_TRUE(same_bits(out.view, expected));
    ASSERT_TRUE(out.guards_are_intact());
  }
}

void expect_every_orientation(int64_t m, int64_t n, int64_t k, const Context& context) {
  SCOPED_TRACE(to_string(Dims{m, n, k}));
  Random random(m + n + k);
  const Matrix a = random.matrix(Element::e2m1, m, k, 126, 126 + random.among({2, 6}));
  const Matrix b = random.matrix(Element::e1m2, n, k, 125, 128);
  const std::vector<float> expected = reference::product(a, b);
  for (const bool a_inner : {true, false}) {
    for (const bool b_inner : {true, false}) {
      const Stored left(a, {a_inner, ScaleLayout::ascend});
      const Stored right(b, {b_inner, ScaleLayout::ascend});
      EXPECT_TRUE(same_bits(multiply(left.as_a(), right.as_b(), context), expected));
    }
  }
}

TEST_P(MatmulShapes, BothSidesOfEveryEdge) {
  for (const int64_t edge : {2, 4, 8, 16, 32, 48, 64, 96, 128, 256}) {
    for (const int64_t size : {edge - 1, edge, edge + 1}) {
      expect_every_orientation(size, 3, 70, context());
      expect_every_orientation(3, size, 70, context());
      expect_every_orientation(17, 18, size, context());
    }
  }
}

TEST_P(MatmulShapes, SizesPastTheDefaultTileAndThePackingPieces) {
  expect_every_orientation(2100, 2, 33, context());
  expect_every_orientation(2, 2100, 33, context());
  expect_every_orientation(3, 18, 8300, context());
}

TEST_P(MatmulShapes, SmallDepthAndRaggedColumnsAfterPacking) {
  Random random(18);
  const Matrix a = random.matrix(Element::e2m1, 1, 32, 120, 130);
  const Matrix b = random.matrix(Element::e2m1, 258, 32, 120, 130);
  const Tensor out = multiply(Stored(a).as_a(), pack(Stored(b).as_b(), context()), context());
  EXPECT_TRUE(same_bits(out, reference::product(a, b)));
}

TEST_P(MatmulShapes, AscendScalesWhenDepthIsNoMultipleOf64) {
  const BlockSpec short_block{Format::mxfp4, {3, 40}, -1, ScaleLayout::ascend};
  const BlockSpec odd_blocks{Format::mxfp4, {3, 72}, -1, ScaleLayout::ascend};
  EXPECT_EQ(short_block.scale_shape(), (Dims{3, 1, 2}));
  EXPECT_EQ(odd_blocks.scale_shape(), (Dims{3, 2, 2}));
  for (const int k : {40, 72}) {
    const Stored ones(constant_matrix(Element::e2m1, 3, k, kOne), {true, ScaleLayout::ascend});
    EXPECT_TRUE(same_bits(multiply(ones.as_a(), ones.as_b(), context()),
                          std::vector(9, static_cast<float>(k))));
  }
}

TEST_P(MatmulShapes, TheEvenElementIsTheLowNibble) {
  const uint8_t half_then_six = 0x71;
  const uint8_t one_then_zero[] = {0x02, 0x00};  // two rows of one column, each padded to a byte
  const uint8_t scale = 127;
  const BlockView a({Format::mxfp4, {1, 2}, 1}, &half_then_six, &scale);
  const BlockView b({Format::mxfp4, {2, 1}, 0}, one_then_zero, &scale);
  EXPECT_TRUE(same_bits(multiply(a, b, context()), {{0.5F}}));
}

TEST_P(MatmulShapes, RowsMoreThan32BitsApart) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 64;
  const auto memory = sparse_memory(4 * kFar + 4096);
  uint8_t* codes = memory.get();
  uint8_t* scales = codes + 1024;
  std::memset(codes, kOne * 0x11, 16);
  std::memset(codes + kFar, kSix * 0x11, 16);
  scales[0] = 127;
  scales[kFar] = 128;
  BlockView a({Format::mxfp4, {2, 32}}, codes, scales);
  a.codes.strides[0] = 2 * kFar;
  a.scale_strides[0] = kFar;

  const auto out_memory = sparse_memory(4 * kFar + 4096);
  const MutableTensorView out(out_memory.get(), DType::float32, {2, 2}, {kFar, 1});
  matmul(a, a.transposed(), out, {}, context());
  EXPECT_TRUE(same_bits(out, {{32, 384, 384, 4608}}));
}

TEST_P(MatmulShapes, NegativeAndZeroStrides) {
  Random random(5);
  const Matrix a = random.matrix(Element::e2m1, 20, 64, 126, 129);
  const Matrix b = random.matrix(Element::e2m1, 1, 64, 126, 129);
  const Stored stored_a(a);
  const Stored stored_b(b);
  BlockView reversed = stored_a.as_a();
  reversed.codes.data = static_cast<const uint8_t*>(reversed.codes.data) + ptrdiff_t{19} * 32;
  reversed.scales = static_cast<const uint8_t*>(reversed.scales) + ptrdiff_t{19} * 2;
  reversed.codes.strides[0] *= -1;
  reversed.scale_strides[0] *= -1;
  BlockView repeated = stored_b.as_b();
  repeated.codes.shape[1] = 17;
  repeated.codes.strides[1] = repeated.scale_strides[1] = 0;

  std::vector<float> expected;
  for (int row = 19; row >= 0; --row)
    expected.insert(expected.end(), 17, reference::dot(a, row, b, 0));
  EXPECT_TRUE(same_bits(multiply(reversed, repeated, context()), expected));
}

TEST_P(MatmulShapes, ARowGivesTheSameBitsInAnyBatchAndTile) {
  Random random(12);
  const Matrix row = random.matrix(Element::e2m1, 1, 2880, 115, 135);
  const Matrix b = random.matrix(Element::e2m1, 20, 2880, 120, 130);
  const std::vector<float> expected = reference::product(row, b);
  for (const int batch : {1, 4, 16, 64, 257}) {
    Matrix a = random.matrix(Element::e2m1, batch, 2880, 126, 128);
    std::ranges::copy(row.codes, &a.code(batch / 2, 0));
    std::ranges::copy(row.scales, &a.scale(batch / 2, 0));
    for (const Tiling& tiling :
         {default_tiling(batch, 20, 2880), Tiling{16, 16, 64}, Tiling{64, 48, 4096}}) {
      const Tensor out = multiply(a, b, context(), {.tiling = tiling});
      const float* middle = static_cast<float*>(out.data) + ptrdiff_t{batch} / 2 * 20;
      EXPECT_TRUE(same_bits({middle, DType::float32, {1, 20}}, expected)) << batch;
    }
  }
}

}  // namespace
}  // namespace nibblas::test
