// Each tier at the limit of what it can hold, and the everyday data that must stay on a fast one.

#include "matmul/kernel_table.h"
#include "support/operands.h"

namespace nibblas::test {
namespace {

using testing::ElementsAre;

ON_EVERY_ISA(MatmulTiers);

/// The largest magnitude everywhere, `span` exponents above the first block: the worst case of
/// every bound. Odd rows are negative.
Matrix saturated(Element element, int64_t depth, int span) {
  Matrix matrix = constant_matrix(element, 2, depth, 7, 110 + span);
  std::fill_n(&matrix.code(1, 0), depth, kMinus | 7);
  matrix.scale(0, 0) = matrix.scale(1, 0) = 110;
  return matrix;
}

TEST_P(MatmulTiers, EverySpanWithTheLargestValues) {
  std::set<std::string> seen;
  for (const Element element : {Element::e2m1, Element::e1m2}) {
    for (const int64_t depth : {64, 96, 1024}) {
      for (int a_span = 0; a_span <= 36; a_span += a_span < 22 ? 1 : 7) {
        for (const int b_span : {0, 1, 3, 4, 5, 7, 10}) {
          const Matrix a = saturated(element, depth, a_span);
          const Matrix b = saturated(element, depth, b_span);
          ASSERT_TRUE(matches_reference(a, b, context()))
              << depth << " " << a_span << " " << b_span;
          ASSERT_TRUE(matches_reference(b, a, context()))
              << depth << " " << b_span << " " << a_span;
          seen.merge(tiers_used(a, b, context()));
        }
      }
    }
  }
  EXPECT_EQ(seen.size(), kernels_for(GetParam()).integers.exact.paired ? 2U : 3U);
}

TEST_P(MatmulTiers, TheInt32LimitInTheLongestPanel) {
  // 255 blocks of 4608 x 2^10 fit int32, and of 4608 x 2^11 do not.
  const MatmulOptions options{.tiling = Tiling{16, 16, 8192}};
  const Matrix a = saturated(Element::e2m1, 8192, 5);
  for (const auto& [span, tier] : {std::pair{5, "shifted"}, {6, "wide"}}) {
    const Matrix b = saturated(Element::e2m1, 8192, span);
    EXPECT_TRUE(matches_reference(a, b, context(), options));
    EXPECT_THAT(tiers_used(a, b, context(), options), ElementsAre(tier));
  }
}

TEST_P(MatmulTiers, SumsFarPastInt32AtLargeDepth) {
  for (const int span : {0, 4, 5, 13}) {
    Matrix a = saturated(Element::e1m2, 300'000, span);
    for (int block = 0; block < a.blocks; block += 8) a.scale(0, block) = a.scale(1, block) = 110;
    EXPECT_TRUE(matches_reference(a, a, context())) << span;
  }
}

TEST_P(MatmulTiers, PanelsThatAreNarrowAloneButFarApart) {
  Random random(1);
  for (const int gap : {10, 16, 17, 18, 19, 20, 25, 40}) {
    Matrix a = random.matrix(Element::e2m1, 18, 384, 100, 102);
    Matrix b = random.matrix(Element::e2m1, 20, 384, 100, 102);
    for (Matrix* matrix : {&a, &b}) {
      for (size_t i = 0; i < matrix->scales.size(); ++i)
        matrix->scales[i] += i % 12 / 2 == 3 ? gap : 0;
    }
    EXPECT_TRUE(matches_reference(a, b, context(), {.tiling = Tiling{32, 48, 64}})) << gap;
  }
}

TEST_P(MatmulTiers, ZeroBlocksDoNotWidenASpan) {
  Matrix a = constant_matrix(Element::e2m1, 16, 128, kOne);
  for (int row = 0; row < 16; ++row) {
    std::fill_n(&a.code(row, 32), 64, row % 2 == 0 ? 0 : kMinus);
    a.scale(row, 1) = 0;
    a.scale(row, 2) = 254;
  }
  const char* fastest = kernels_for(GetParam()).integers.exact.paired ? "shifted" : "folded";
  EXPECT_THAT(tiers_used(a, a, context()), ElementsAre(fastest));
  EXPECT_TRUE(matches_reference(a, a, context()));
}

TEST_P(MatmulTiers, FoldedPanelsMeetUnfoldedOnes) {
  Random random(2);
  for (const int span : {8, 60}) {
    Matrix a = random.matrix(Element::e1m2, 32, 300, 120, 124);
    Matrix b = random.matrix(Element::e2m1, 96, 300, 120, 123);
    a.scale(20, 1) = b.scale(17, 9) = 120 + span;
    EXPECT_TRUE(matches_reference(a, b, context())) << span;
  }
}

}  // namespace
}  // namespace nibblas::test
