// The numerical contract of docs/numerics.md at its edges.

#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "support/operands.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nibblas::test {
namespace {

ON_EVERY_ISA(MatmulContract);

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// ±2^exponent, as a product of one element of each operand.
struct Term {
  int sign;
  int exponent;
};

/// Expects the terms, `spacing` blocks apart and in every order, to add up to `expected`.
void expect_sum(std::vector<Term> terms, float expected, const Context& context) {
  const auto by_value = [](Term x, Term y) {
    return std::tie(x.sign, x.exponent) < std::tie(y.sign, y.exponent);
  };
  std::ranges::sort(terms, by_value);
  do {
    for (const int64_t spacing : {1, 3}) {
      Matrix a(Element::e2m1, 1, 32 * spacing * std::ssize(terms));
      Matrix b = a;
      for (int64_t i = 0; i < std::ssize(terms); ++i) {
        a.code(0, 32 * spacing * i) = terms[i].sign < 0 ? kMinus | kOne : kOne;
        b.code(0, 32 * spacing * i) = kOne;
        a.scale(0, spacing * i) = 127 + terms[i].exponent / 2;
        b.scale(0, spacing * i) = 127 + terms[i].exponent - terms[i].exponent / 2;
      }
      ASSERT_TRUE(same_bits(multiply(a, b, context), {{expected}}));
      ASSERT_TRUE(same_bits(multiply(a, b, context, {.tiling = Tiling{16, 16, 64}}), {{expected}}));
    }
  } while (std::ranges::next_permutation(terms, by_value).found);
}

TEST_P(MatmulContract, EveryScaleByteMeansItsPowerOfTwo) {
  Matrix a = constant_matrix(Element::e2m1, 256, 1, kOne);
  std::vector<float> expected;
  for (int byte = 0; byte < 256; ++byte) {
    a.scale(byte, 0) = byte;
    expected.push_back(byte == 255 ? kNaN : std::ldexp(1.0F, byte - 127));
  }
  EXPECT_EQ(std::bit_cast<uint32_t>(expected[0]), 0x00400000U);
  const Matrix one = constant_matrix(Element::e2m1, 1, 1, kOne);
  EXPECT_TRUE(same_bits(multiply(a, one, context()), expected));
  EXPECT_TRUE(same_bits(multiply(one, a, context()), expected));
}

TEST_P(MatmulContract, EveryPairOfScaleBytesInEveryTier) {
  for (const int second_block_offset : {0, 6, 100}) {
    Random random(second_block_offset);
    Matrix a = random.matrix(Element::e2m1, 256, 36, 0, 0);
    Matrix b = random.matrix(Element::e1m2, 256, 36, 0, 0);
    for (int byte = 0; byte < 256; ++byte) {
      a.scale(byte, 0) = b.scale(byte, 0) = byte;
      a.scale(byte, 1) = b.scale(byte, 1) = std::max(byte - second_block_offset, 0);
    }
    EXPECT_TRUE(matches_reference(a, b, context()));
  }
}

TEST_P(MatmulContract, ScalesCombineBeforeAnythingOverflows) {
  const Matrix huge = constant_matrix(Element::e2m1, 1, 1, kSix, 254);
  const Matrix tiny = constant_matrix(Element::e2m1, 1, 1, kOne, 0);
  EXPECT_TRUE(same_bits(multiply(huge, tiny, context()), {{6}}));
}

TEST_P(MatmulContract, SumsCancelAcrossDistantScales) {
  for (const int large : {10, 30, 60, 200, 254}) {
    expect_sum({{1, large}, {-1, large}, {1, -3}}, 0.125F, context());
    expect_sum({{1, large}, {-1, large}, {-1, -149}}, -0x1p-149F, context());
    expect_sum({{1, large}, {-1, large}, {1, -large}, {-1, -large}}, 0.0F, context());
  }
}

TEST_P(MatmulContract, TiesGoToEvenUnlessADistantTermBreaksThem) {
  expect_sum({{1, 24}, {1, 0}}, 0x1p24F, context());
  expect_sum({{1, 24}, {1, 1}, {1, 0}}, 0x1p24F + 4, context());
  for (const int small : {-1, -28, -29, -30, -31, -64, -254}) {
    expect_sum({{1, 24}, {1, 0}, {1, small}}, 0x1p24F + 2, context());
    expect_sum({{-1, 24}, {-1, 0}, {-1, small}}, -0x1p24F - 2, context());
    expect_sum({{1, 24}, {1, 1}, {1, 0}, {-1, small}}, 0x1p24F + 2, context());
  }
}

TEST_P(MatmulContract, TheEndsOfTheFloat32Range) {
  expect_sum({{1, -150}}, 0.0F, context());
  expect_sum({{-1, -150}}, -0.0F, context());
  expect_sum({{1, -150}, {1, -254}}, 0x1p-149F, context());
  expect_sum({{1, -149}, {1, -150}}, 0x1p-148F, context());
  expect_sum({{1, -149}, {1, -150}, {-1, -254}}, 0x1p-149F, context());
  expect_sum({{1, 128}, {-1, 103}}, kInfinity, context());
  expect_sum({{1, 128}, {-1, 103}, {-1, -200}}, std::numeric_limits<float>::max(), context());
  expect_sum({{-1, 254}, {1, 0}}, -kInfinity, context());
}

TEST_P(MatmulContract, EverySumOfATileCanNeedRedoing) {
  Random random(3);
  Matrix a = random.matrix(Element::e2m1, 21, 224, 120, 130);
  Matrix b = random.matrix(Element::e1m2, 53, 224, 120, 130);
  for (Matrix* matrix : {&a, &b}) {
    for (int row = 0; row < matrix->rows; ++row) {
      matrix->scale(row, 0) = matrix->scale(row, 6) = random.between(200, 254);
      for (int k = 0; k < 32; ++k)
        matrix->code(row, 192 + k) = matrix->code(row, k) ^ (matrix == &a ? kMinus : 0);
    }
  }
  EXPECT_TRUE(matches_reference(a, b, context()));
  EXPECT_TRUE(matches_reference(a, b, context(), {.tiling = Tiling{32, 48, 64}}));
}

TEST_P(MatmulContract, AnExactZeroIsPositive) {
  const Matrix minus_zero = constant_matrix(Element::e2m1, 2, 40, kMinus);
  const Matrix six = constant_matrix(Element::e2m1, 2, 40, kSix);
  EXPECT_TRUE(same_bits(multiply(minus_zero, six, context()), {{0.0F, 0.0F, 0.0F, 0.0F}}));
}

TEST_P(MatmulContract, NaNReachesExactlyTheOutputsThatItsBlockFeeds) {
  for (const uint8_t code : {uint8_t{0}, kSix}) {
    Matrix a = constant_matrix(Element::e2m1, 18, 200, code);
    Matrix b = constant_matrix(Element::e2m1, 50, 200, code);
    a.scale(17, 0) = a.scale(3, 6) = b.scale(9, 3) = b.scale(49, 6) = 255;
    std::vector<float> expected;
    for (int i = 0; i < 18 * 50; ++i) {
      const bool fed = i / 50 == 17 || i / 50 == 3 || i % 50 == 9 || i % 50 == 49;
      expected.push_back(fed ? kNaN : code == 0 ? 0.0F : 7200.0F);
    }
    EXPECT_TRUE(same_bits(multiply(a, b, context(), {.tiling = Tiling{32, 64, 64}}), expected));
  }
}

/// With K = 0 the output is the bias, rounded.
void expect_rounding(const std::vector<float>& values, DType dtype, const Context& context) {
  const auto n = std::ssize(values);
  const Tensor out(dtype, {1, n});
  matmul(Stored(Matrix(Element::e2m1, 1, 0)).as_a(), Stored(Matrix(Element::e2m1, n, 0)).as_b(),
         out, {.bias = TensorView(values.data(), DType::float32, {n})}, context);
  std::vector<float> expected = values;
  for (float& x : expected) x += 0.0F;
  EXPECT_TRUE(same_bits(out, expected)) << name(dtype);
}

TEST_P(MatmulContract, OutputsRoundToNearestEven) {
  std::vector<float> values;
  for (uint32_t high = 0; high < 0x10000; ++high) {
    for (const uint32_t low :
         {0x0000, 0x0001, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xEFFF, 0xF000}) {
      values.push_back(std::bit_cast<float>(high << 16 | low));
    }
  }
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16})
    expect_rounding(values, dtype, context());
}

TEST_P(MatmulContract, TheBiasIsAddedInFloat32AfterTheSumIsRounded) {
  Matrix a = constant_matrix(Element::e2m1, 1, 33, 0);
  a.code(0, 0) = a.code(0, 32) = kOne;
  a.scale(0, 0) = 127 + 24;  // 2^24 + 1 rounds to 2^24
  const Matrix b = constant_matrix(Element::e2m1, 3, 33, kOne);
  const float as_float32[] = {1, -4096, -kInfinity};
  const uint16_t as_bfloat16[] = {0x3F80, 0xC580, 0xFF80};
  const uint16_t as_float16_strided[] = {0x3C00, 0, 0xEC00, 0, 0xFC00};
  for (const TensorView& bias :
       {TensorView(as_float32, DType::float32, {3}), TensorView(as_bfloat16, DType::bfloat16, {3}),
        TensorView(as_float16_strided, DType::float16, {3}, {2})}) {
    EXPECT_TRUE(same_bits(multiply(a, b, context(), {.bias = bias}),
                          {{0x1p24F, 0x1p24F - 4096, -kInfinity}}));
  }
}

void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#else
  asm volatile("mrs x0, fpcr; orr x0, x0, #(1 << 24); msr fpcr, x0" ::: "x0");
#endif
}

TEST_P(MatmulContract, TheCallersFloatingPointModeHasNoEffectAndIsKept) {
  Random random(7);
  const Matrix a = random.matrix(Element::e2m1, 40, 96, 40, 62);
  const Matrix b = random.matrix(Element::e2m1, 100, 96, 40, 66);
  const std::vector<float> expected = reference::product(a, b);
  ASSERT_TRUE(
      std::ranges::any_of(expected, [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; }));
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    flush_subnormals();
    const Tensor out = multiply(a, b, context(2));
    const volatile float smallest_normal = std::numeric_limits<float>::min();
    const volatile float halved = smallest_normal / 2;
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(halved, 0) << "the caller's mode was lost";
    EXPECT_TRUE(same_bits(out, expected));
  }
}

}  // namespace
}  // namespace nibblas::test
