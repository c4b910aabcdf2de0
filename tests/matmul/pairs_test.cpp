// Every kind of operand, against the references.

#include <cmath>

#include "support/any_operand.h"
#include "support/operands.h"

namespace nibblas::test {
namespace {

constexpr MatmulOptions kExact{.accumulate = Accumulate::exact};

/// Between them, these lead every kind to each kernel that takes it.
const Kind kPartners[] = {kFp32, kBf16, {Format::mxfp4}, {Format::nvfp4}};

Laid any_storage(Dice& dice, const Values& values) {
  return Laid(values, dice.coin(),
              dice.among({ScaleLayout::plain, ScaleLayout::plain, ScaleLayout::ascend,
                          ScaleLayout::swizzled, ScaleLayout::ascend_nz}));
}

Tensor product(const Values& a, const Values& b, const Context& context,
               const MatmulOptions& options = {}) {
  return multiply(Laid(a).as_a(), Laid(b).as_b(), context, options);
}

float only(const Tensor& out) { return floats_of(out).at(0); }

template <class Visit>
void for_each_packer_and_kernel(Visit visit) {
  for (const Kind& kind : all_kinds()) {
    for (const Kind& partner : kPartners) {
      for (const bool on_the_left : {true, false}) {
        const Kind& a = on_the_left ? kind : partner;
        const Kind& b = on_the_left ? partner : kind;
        SCOPED_TRACE(a.label() + " x " + b.label());
        visit(a, b);
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

TEST(MatmulPairs, EveryPairIsBoundedAndCanBeExact) {
  Dice dice(1);
  for (const Kind& left : all_kinds()) {
    for (const Kind& right : all_kinds()) {
      SCOPED_TRACE(left.label() + " x " + right.label());
      const Values a = Values::random(dice, left, 7, 101);
      const Values b = Values::random(dice, right, 19, 101);
      ASSERT_TRUE(within_bound(product(a, b, {}), a, b));
      ASSERT_TRUE(same_bits(product(a, b, {}, kExact), exact_product(a, b)));
    }
  }
}

ON_EVERY_ISA(MatmulFamily);

TEST_P(MatmulFamily, EveryPackerOnEveryKernelAroundTheTileEdges) {
  Dice dice(2);
  for_each_packer_and_kernel([&](const Kind& left, const Kind& right) {
    for (const int m : {dice.between(1, 5), dice.among({8, 15, 16, 17, 32, 33, 49})}) {
      const int k = dice.among({1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 96, 129});
      const Values a = Values::random(dice, left, m, k);
      const Values b = Values::random(dice, right, dice.among({1, 15, 16, 17, 47, 48, 49, 65}), k);
      const Laid x = any_storage(dice, a);
      const Laid y = any_storage(dice, b);
      ASSERT_TRUE(within_bound(multiply(x.as_a(), y.as_b(), context()), a, b))
          << m << " x " << b.rows << " x " << k;
    }
  });
}

TEST_P(MatmulFamily, ExactSumsOverTheWholeRange) {
  Dice dice(3);
  for_each_packer_and_kernel([&](const Kind& left, const Kind& right) {
    const int k = dice.between(1, 140);
    const Values a =
        Values::random(dice, left, dice.among({1, 2, 3, 35}), k, dice.among({1, 20, 127}));
    const Values b = Values::random(dice, right, a.rows > 3 ? 3 : 50, k, dice.among({1, 20, 127}));
    const Laid x = any_storage(dice, a);
    const Laid y = any_storage(dice, b);
    ASSERT_TRUE(same_bits(multiply(x.as_a(), y.as_b(), context(), kExact), exact_product(a, b)));
  });
}

TEST_P(MatmulFamily, ExactSumsThatFloat64Loses) {
  // The large terms cancel, and the small ones decide a tie.
  Values a(kFp32, 3, 200);
  Values b(kBf16, 18, 200);
  b.fill(1);
  for (int row = 0; row < 3; ++row) {
    a.set(row, 0, 0x1p90);
    a.set(row, 1, 1);
    a.set(row, 40, 0x1p-24);
    a.set(row, 150, (row - 1) * 0x1p-140);
    a.set(row, 199, -0x1p90);
  }
  const std::vector<float> sums = floats_of(product(a, b, context(), kExact));
  EXPECT_EQ(sums, exact_product(a, b));
  EXPECT_EQ(sums[17], 1);
  EXPECT_EQ(sums[18], 1);
  EXPECT_EQ(sums[53], 1 + 0x1p-23F);
}

TEST_P(MatmulFamily, NoOperandIsRounded) {
  Dice dice(4);
  for_each_packer_and_kernel([&](const Kind& left, const Kind& right) {
    const Values a = Values::random(dice, left, dice.among({3, 9}), 1);
    const Values b = Values::random(dice, right, 40, 1);
    ASSERT_TRUE(same_bits(product(a, b, context()), exact_product(a, b)));
    // The kernels for a few rows take whole blocks.
    Values alone = Values::random(dice, left, dice.among({1, 2, 4, 8}), 32);
    for (int i = 0; i < alone.rows * 32; ++i) {
      if (i % 32 != i / 32 * 3) alone.set(i / 32, i % 32, 0);
    }
    const Values block = Values::random(dice, right, 40, 32);
    ASSERT_TRUE(same_bits(product(alone, block, context()), exact_product(alone, block)));
  });
}

TEST_P(MatmulFamily, TheLargestIntegersDoNotSaturate) {
  const std::pair<Format, double> kLargest[] = {{Format::mxint8, -2},
                                                {Format::mxfp6_e2m3, 7.5},
                                                {Format::mxfp4, 6},
                                                {Format::hif4, 1.75},
                                                {Format::nvfp4, 6}};
  const auto largest = [](Format format, double value) {
    Values values({format}, 2, 128);
    values.fill(value);
    for (int k = 0; k < 128; ++k) values.set(1, k, format == Format::mxint8 ? 127.0 / 64 : -value);
    for (int i = 0; format == Format::hif4 && i < 4; ++i) values.scale(i / 2, i % 2) |= 0xFFFFFF00;
    return values;
  };
  for (const auto& [left, x] : kLargest) {
    for (const auto& [right, y] : kLargest) {
      const Values a = largest(left, x);
      const Values b = largest(right, y);
      ASSERT_TRUE(same_bits(product(a, b, context()), exact_product(a, b)))
          << name(left) << " x " << name(right);
    }
  }
}

TEST_P(MatmulFamily, ARowHasTheSameBitsInAnyBatchTileOrStorage) {
  Dice dice(5);
  for_each_packer_and_kernel([&](const Kind& left, const Kind& right) {
    const int k = dice.among({dice.between(1, 200), 255, 256, 257, dice.between(512, 800)});
    const Values a = Values::random(dice, left, 35, k);
    const Values b = Values::random(dice, right, 64, k);
    const std::vector<float> whole = floats_of(product(a, b, context()));
    const Laid y = any_storage(dice, b);
    for (const int m : {1, 2, dice.between(3, 4), dice.between(5, 8), dice.between(9, 35)}) {
      const int first = dice.between(0, 35 - m);
      const Laid x = any_storage(dice, a.slice(first, m));
      MatmulOptions options;
      if (dice.coin())
        options.tiling = Tiling{dice.among({16, 48}), dice.among({16, 48}), dice.among({64, 128})};
      ASSERT_TRUE(same_bits(multiply(x.as_a(), y.as_b(), context(dice.between(1, 3)), options),
                            std::span(whole).subspan(size_t{64} * first, size_t{64} * m)))
          << m << " rows";
    }
    const int n = dice.between(1, 8);
    const Tensor narrow =
        multiply(any_storage(dice, a).as_a(), Laid(b.slice(0, n)).as_b(), context());
    const Tensor columns(DType::float32, {35, n});
    permute({whole.data(), DType::float32, {35, n}, {64, 1}}, {0, 1}, columns);
    ASSERT_TRUE(same_bits(narrow, floats_of(columns))) << n << " columns";
  });
}

TEST_P(MatmulFamily, FewRowsKeepTheirBitsOnBothSidesOfWhereARunRounds) {
  // Each row is one block. One element sets its unit, and the others' sum crosses 2^24 / 12 units.
  Dice dice(11);
  for (const Format format : {Format::mxfp4, Format::mxfp4_e1m2}) {
    Values b = Values::random(dice, {format}, 16, 32);
    for (int k = 0; k < 32; ++k) b.bits(0, k) = k == 0 ? 1 : 7;
    for (int k = 0; k < 32; ++k) b.bits(1, k) = 15;
    Values a(kBf16, 600, 32);
    for (int row = 0; row < 600; ++row) {
      const int size = 4 + row % 9;
      a.set(row, 0, 0x1p-9);
      for (int k = 1; k < 32; ++k) {
        const int value = row % 4 == 0   ? dice.between(-255, 255)
                          : row % 4 == 1 ? -128
                                         : dice.between(128, 255);
        a.set(row, k, std::ldexp(value, size - dice.between(0, row % 2 == 0 ? 2 : 0) - 9));
      }
    }
    const std::vector<float> wide = floats_of(product(a, b, context()));
    const Laid weights(b);
    for (int row = 0; row < 600; row += 3) {
      ASSERT_TRUE(same_bits(multiply(Laid(a.slice(row, 3)).as_a(), weights.as_b(), context()),
                            std::span(wide).subspan(size_t{16} * row, 48)))
          << row;
    }
  }
}

TEST_P(MatmulFamily, PrepackingAndLongRowsChangeNoBit) {
  Dice dice(6);
  for (const Kind& right : all_kinds()) {
    const Kind left = dice.among({kBf16, kFp32, Kind{Format::mxint8}});
    SCOPED_TRACE(left.label() + " x " + right.label());
    const Values a = Values::random(dice, left, 33, 700);
    const Values b = Values::random(dice, right, 32, 700);
    const Tensor whole = product(a, b, context());
    const std::vector<float> sums = floats_of(whole);
    ASSERT_TRUE(within_bound(whole, a, b));
    const Laid y = any_storage(dice, b);
    for (const Operand& weights : {y.as_b(), Operand(pack(y.as_b(), context()))}) {
      for (const int m : {1, 4, 20, 33}) {
        ASSERT_TRUE(same_bits(multiply(Laid(a.slice(0, m)).as_a(), weights, context()),
                              std::span(sums).first(size_t{32} * m)));
      }
    }
  }
}

TEST(MatmulPairs, RowsLongerThanASlabOrThanWhatIsHeldOfA) {
  Dice dice(9);
  for (const auto& [left, right] :
       {std::pair{kFp32, Kind{Format::hif4}}, {{Format::mxfp4}, {Format::mxfp4}}}) {
    const int k = left.format ? 25000 : 6700;
    const Values a = Values::random(dice, left, 33, k);
    const Values b = Values::random(dice, right, 50, k);
    const std::vector<float> wide = floats_of(product(a, b, {}));
    EXPECT_TRUE(within_bound(product(a.slice(0, 1), b, {}), a.slice(0, 1), b));
    for (const int m : {1, 32}) {
      EXPECT_TRUE(
          same_bits(multiply(Laid(a.slice(0, m)).as_a(), Laid(b, m > 1).as_b(), {.threads = 1}),
                    std::span(wide).first(size_t{50} * m)));
    }
  }
}

TEST_P(MatmulFamily, AThinTileOfSeveralWindowsAndChunks) {
  Dice dice(12);
  const Values a = Values::random(dice, kFp32, 17, 6700);
  Values columns = Values::random(dice, {Format::mxfp4}, 1, 6700);
  const std::vector<float> sums = floats_of(product(a, columns, context()));
  Values b({Format::mxfp4}, 830, 6700);
  for (int row = 0; row < b.rows; ++row) {
    for (int k = 0; k < 6700; ++k) b.bits(row, k) = columns.bits(0, k);
    for (int i = 0; i * 32 < 6700; ++i) b.scale(row, i) = columns.scale(0, i) + row % 7;
  }
  std::vector<float> expected;
  for (const float sum : sums) {
    for (int column = 0; column < b.rows; ++column) expected.push_back(std::ldexp(sum, column % 7));
  }
  EXPECT_TRUE(same_bits(product(a, b, context(1), {.tiling = Tiling{32, 1024, 512}}), expected));
}

TEST(MatmulPairs, ATokenGivesTheSameBitsInEveryBatch) {
  Dice dice(10);
  for (const auto& [n, k] : {std::pair{32, 2880}, {258, 32}}) {
    const Values tokens = Values::random(dice, kBf16, 257, k);
    const Values w = Values::random(dice, {Format::mxfp4}, n, k);
    const Tensor alone = product(tokens.slice(0, 1), w, {});
    EXPECT_TRUE(within_bound(alone, tokens.slice(0, 1), w));
    for (const int m : {4, 16, 64, 257}) {
      EXPECT_TRUE(same_bits(slice(product(tokens.slice(0, m), w, {}), 0, 0, 1), floats_of(alone)));
    }
  }
}

TEST_P(MatmulFamily, ExtremeRowsAndColumnsAloneAreExact) {
  Dice dice(7);
  for (const Kind& left : {kFp32, kBf16, Kind{Format::mxint8}, Kind{Format::mxfp8_e5m2}}) {
    for (const int m : {3, 18, 40}) {
      Values a = Values::random(dice, left, m, 320);
      Values b = Values::random(dice, {Format::mxfp4}, 64, 320);
      std::vector<float> expected = floats_of(product(a, b, context()));
      if (left.format) a.scale(m - 1, 9) = dice.among({0, 254});
      if (!left.format) a.set(m - 1, 300, dice.among({0x1p-51, 0x1p-130, -0x1.02p50}));
      b.scale(50, 3) = dice.among({0, 70, 180});
      const std::vector<float> exact = exact_product(a, b);
      for (size_t i = 0; i < exact.size(); ++i) {
        if (i / 64 + 1 == static_cast<size_t>(m) || i % 64 == 50) expected[i] = exact[i];
      }
      const Laid x(a);
      const Laid y(b);
      ASSERT_TRUE(same_bits(multiply(x.as_a(), y.as_b(), context()), expected))
          << left.label() << m;
      ASSERT_TRUE(same_bits(multiply(x.as_a(), pack(y.as_b()), context()), expected));
      ASSERT_TRUE(same_bits(multiply(x.as_a(), y.as_b(), context(), {.tiling = Tiling{16, 16, 64}}),
                            expected));
    }
  }
}

TEST_P(MatmulFamily, EveryScaleByteOfEveryMxFormat) {
  for (const Format format : all_formats()) {
    if (block_size(format) != 32) continue;
    Values b({format}, 256, 32);
    b.fill(0);
    for (int byte = 0; byte < 256; ++byte) {
      b.set(byte, byte % 32, 1);
      b.scale(byte, 0) = byte;
    }
    for (const Kind& left : {kBf16, kFp32, Kind{Format::mxint8}}) {
      for (const int m : {1, 5, 9}) {
        Values a(left, m, 32);
        a.fill(1);
        const Tensor out = product(a, b, context());
        ASSERT_TRUE(same_bits(out, exact_product(a, b))) << left.label() << " x " << name(format);
        ASSERT_EQ(only(out), 0x1p-127F);
      }
    }
  }
}

TEST_P(MatmulFamily, EveryScaleByteOfNvfp4AndHif4) {
  for (const Format format : {Format::nvfp4, Format::hif4}) {
    Values b({format}, 256, 32);
    b.fill(0);
    for (int byte = 0; byte < 256; ++byte) {
      b.set(byte, 0, 1);
      b.scale(byte, 0) = byte;
    }
    for (const auto& [left, m] :
         {std::pair{kBf16, 1}, {kBf16, 9}, {Kind{format}, 1}, {Kind{format}, 9}}) {
      Values a(left, m, 32);
      a.fill(1);
      const Tensor out = product(a, b, context());
      ASSERT_TRUE(same_bits(out, exact_product(a, b))) << left.label() << " x " << name(format);
      ASSERT_EQ(floats_of(out)[1], format == Format::nvfp4 ? 0x1p-9F : 0x1.4p-48F);
    }
  }
}

TEST_P(MatmulFamily, ScalesCombineBeforeTheyCanOverflow) {
  for (const Format format : {Format::mxfp8, Format::mxfp6_e2m3}) {
    Values a({format}, 1, 32);
    Values b({Format::mxfp4}, 1, 32);
    a.set(0, 7, 6);
    b.set(0, 7, 1);
    a.scale(0, 0) = 254;
    b.scale(0, 0) = 0;
    EXPECT_EQ(only(product(a, b, context())), 6);
  }
}

TEST_P(MatmulFamily, SpecialValuesReachTheirOwnOutputs) {
  for (const Kind& left : {kFp32, kBf16, kFp16, Kind{Format::mxfp8_e5m2}}) {
    for (const Kind& right : {kBf16, Kind{Format::mxfp8}, Kind{Format::nvfp4}}) {
      Values a(left, 4, 70);
      Values b(right, 3, 70);
      a.fill(1);
      b.fill(2);
      a.set(0, 69, INFINITY);
      a.set(1, 3, NAN);
      a.set(2, 0, -INFINITY);
      b.set(1, 69, 0);
      if (right.format == Format::nvfp4) b.scale(2, 4) = 0x7F;
      if (right.format != Format::nvfp4) b.set(2, 33, NAN);
      for (const MatmulOptions& options : {MatmulOptions{}, kExact}) {
        ASSERT_TRUE(same_bits(product(a, b, context(), options), exact_product(a, b)))
            << left.label() << " x " << right.label();
      }
    }
  }
}

TEST_P(MatmulFamily, GlobalScalesComeBeforeTheOutputIsNarrowed) {
  Values a(kFp16, 1, 32);
  Values b({Format::nvfp4}, 2, 32);
  a.fill(1);
  b.fill(6);
  for (int i = 0; i < 4; ++i) b.scale(i / 2, i % 2) = 0x7E;
  b.globals = {0x1p-10F, 0x1p-9F};
  const Tensor out(DType::float16, {1, 2});
  matmul(Laid(a).as_a(), Laid(b).as_b(), out, {}, context());
  EXPECT_TRUE(same_bits(out, std::vector<float>{84, 168}));
}

TEST_P(MatmulFamily, DenseOperandsWithAnyStrides) {
  Dice dice(8);
  for (const Kind& kind : {kFp32, kBf16}) {
    const Values all = Values::random(dice, kind, 40, 150);
    const Laid laid(all);
    const auto whole = std::get<TensorView>(laid.as_a());
    const auto* last =
        static_cast<const char*>(whole.data) + (40 * 150 - 1) * storage_bits(kind.dtype) / 8;
    for (const TensorView& view : {TensorView(whole.data, kind.dtype, {20, 75}, {300, 2}),
                                   TensorView(whole.data, kind.dtype, {20, 75}, {150, 1}),
                                   TensorView(whole.data, kind.dtype, {20, 75}, {1, 0}),
                                   TensorView(last, kind.dtype, {20, 75}, {-150, -1}),
                                   TensorView(last, kind.dtype, {20, 75}, {-1, -40})}) {
      const Tensor copy(kind.dtype, view.shape);
      permute(view, {0, 1}, copy);
      ASSERT_TRUE(same_bits(multiply(view, view.transposed(), context()),
                            floats_of(multiply(copy, copy.transposed(), context()))));
    }
  }
}

}  // namespace
}  // namespace nibblas::test
