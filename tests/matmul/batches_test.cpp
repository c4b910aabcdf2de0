// Batches, groups and epilogues, against single products.

#include <cmath>
#include <numeric>

#include "support/any_operand.h"
#include "support/operands.h"

namespace nibblas::test {
namespace {

Tensor random_floats(Dice& dice, const Dims& shape, float size = 1) {
  Tensor tensor(DType::float32, shape);
  std::generate_n(static_cast<float*>(tensor.data), element_count(shape),
                  [&] { return size * static_cast<float>(dice.between(-9999, 9999)) / 9999; });
  return tensor;
}

BlockTensor quantized(const TensorView& x, Format format, int axis,
                      ScaleLayout layout = ScaleLayout::plain) {
  BlockTensor result({format, x.shape, axis, layout, ScaleOrder::follow,
                      format != Format::nvfp4 ? GlobalScope::tensor
                      : axis == -1            ? GlobalScope::row
                                              : GlobalScope::expert});
  quantize(x, result);
  return result;
}

/// The matrix that index `i` of a batch axis broadcasts to.
template <class View>
View at(const View& view, int64_t extent, int64_t i) {
  return select(view, 0, extent == 1 ? 0 : i);
}

TEST(MatmulBatches, AxesBroadcast) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    const Dims a_batch{dice.among({1, 2}), dice.among({1, 3})};
    const Dims b_batch{dice.among({1, 2}), dice.among({1, 3})};
    const int m = dice.among({1, 5, 16, 20});
    const Format format = dice.among({Format::mxfp4, Format::nvfp4, Format::mxint8});
    const ScaleLayout layout =
        dice.among({ScaleLayout::plain, ScaleLayout::ascend, ScaleLayout::swizzled});
    const BlockTensor a =
        quantized(random_floats(dice, {a_batch[0], a_batch[1], m, 384}), format, -1, layout);
    const BlockTensor b =
        quantized(random_floats(dice, {b_batch[0], b_batch[1], 384, dice.among({7, 32})}), format,
                  -2, layout);
    const Dims shape = matmul_shape(a.shape(), b.shape());
    const Tensor bias = random_floats(dice, {shape[0], 1, 1, shape[3]});
    const Tensor residual = random_floats(dice, dice.coin() ? shape : Dims{1, 1, m, shape[3]});
    const Prepacked packed = pack(b);
    const Tensor out =
        multiply(a, dice.coin() ? Operand(packed) : b, {}, {.bias = bias, .residual = residual});
    for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
      const int64_t outer = i / shape[1];
      const int64_t inner = i % shape[1];
      const MatmulOptions options{.bias = at(at<TensorView>(bias, shape[0], outer), 1, 0),
                                  .residual = at(at<TensorView>(residual, residual.shape[0], outer),
                                                 residual.shape[1], inner)};
      const Operand weights = round % 2 == 0
                                  ? Operand(packed[outer % b_batch[0]][inner % b_batch[1]])
                                  : at(at<BlockView>(b, b_batch[0], outer), b_batch[1], inner);
      const Tensor single = multiply(at(at<BlockView>(a, a_batch[0], outer), a_batch[1], inner),
                                     weights, {}, options);
      ASSERT_TRUE(same_bits(select(select(out, 0, outer), 0, inner), floats_of(single))) << round;
    }
  }
}

TEST(MatmulBatches, ColumnsOfAPrepackedOperand) {
  Dice dice(8);
  for (const int k : {40, 320}) {
    const Values a = Values::random(dice, kBf16, 3, k);
    const Values b = Values::random(dice, {Format::nvfp4}, 64, k);
    const Prepacked packed = pack(Laid(b).as_b());
    EXPECT_TRUE(same_bits(multiply(Laid(a).as_a(), packed.columns(16, 37), {}),
                          floats_of(multiply(Laid(a).as_a(), Laid(b.slice(16, 21)).as_b(), {}))));
    EXPECT_ERROR(packed.columns(8, 32), ValueError, "a multiple of 16");
  }
}

TEST(MatmulBatches, VectorsLoseTheirAxis) {
  Dice dice(2);
  const Tensor x = random_floats(dice, {1, 40});
  const Tensor w = random_floats(dice, {3, 40, 5});
  const TensorView vector = select(x, 0, 0);
  const Tensor left = multiply(vector, w, {});
  const Tensor right = multiply(w.transposed(), vector, {});
  EXPECT_EQ(left.shape, (Dims{3, 5}));
  EXPECT_EQ(right.shape, (Dims{3, 5}));
  EXPECT_EQ(floats_of(left), floats_of(multiply(x, w, {})));
  EXPECT_EQ(floats_of(right), floats_of(left));
  EXPECT_EQ(floats_of(multiply(vector, vector, {})), floats_of(multiply(x, x.transposed(), {})));
}

TEST(MatmulBatches, ManyMatricesAndNone) {
  Dice dice(3);
  const Tensor a = random_floats(dice, {5000, 1, 1});
  const std::vector<float> squares = floats_of(multiply(a, a, {}));
  for (int i = 0; i < 5000; ++i)
    ASSERT_EQ(squares[i], static_cast<float*>(a.data)[i] * static_cast<float*>(a.data)[i]);
  EXPECT_EQ(multiply(Tensor(DType::float32, {0, 2, 3}), pack(Tensor(DType::float16, {0, 3, 4})), {})
                .shape,
            (Dims{0, 2, 4}));
}

TEST(MatmulBatches, AThreadKeepsNothingOfTheMatrixBefore) {
  Dice dice(9);
  for (const int m : {1, 9, 40}) {
    const Tensor a = random_floats(dice, {40, m, 40});
    const BlockTensor b = quantized(random_floats(dice, {40, 40, 20}), Format::mxfp8, -2);
    // Some matrices have a NaN, and some an extreme row.
    for (int64_t i = 3; i < 40; i += 5)
      static_cast<float*>(a.data)[i * m * 40] = i % 2 == 0 ? NAN : 0x1p70F;
    const Tensor out = multiply(a, b, {.threads = 1});
    for (int i = 0; i < 40; ++i) {
      ASSERT_TRUE(
          same_bits(select(out, 0, i), floats_of(multiply(select(a, 0, i), select(b, 0, i), {}))))
          << i;
    }
  }
}

TEST(MatmulGroups, EachGroupIsASingleProduct) {
  Dice dice(4);
  for (int round = 0; round < 30; ++round) {
    std::vector<int64_t> sizes(4);
    for (int64_t& size : sizes) size = dice.among({0, 0, 1, 3, 17, 40});
    std::vector<int64_t> ends(4);
    std::partial_sum(sizes.begin(), sizes.end(), ends.begin());
    const Kind kind =
        dice.among({kBf16, Kind{Format::mxfp4}, Kind{Format::nvfp4}, Kind{Format::hif4}});
    const Values a = Values::random(dice, kind, ends.back(), 320);
    const Laid laid(a, dice.coin(), dice.among({ScaleLayout::plain, ScaleLayout::swizzled}));
    const BlockTensor w = quantized(random_floats(dice, {4, 320, 48}),
                                    dice.among({Format::mxfp4, Format::nvfp4}), -2);
    const Tensor bias = random_floats(dice, {4, 48});
    const Tensor residual = random_floats(dice, {a.rows, 24});
    const Tensor out(DType::float32, {a.rows, 24});
    grouped_matmul(laid.as_a(), dice.coin() ? Operand(pack(w)) : w,
                   dice.coin() ? Groups{sizes} : Groups{ends, Groups::Kind::ends}, out,
                   {.bias = bias, .residual = residual, .activation = Activation::swiglu_oai},
                   {.threads = 3});
    for (int e = 0; e < 4; ++e) {
      const int64_t begin = ends[e] - sizes[e];
      const Tensor single = multiply(Laid(a.slice(begin, sizes[e])).as_a(), select(w, 0, e), {},
                                     {.bias = select(bias, 0, e),
                                      .residual = slice(residual, 0, begin, ends[e]),
                                      .activation = Activation::swiglu_oai});
      ASSERT_TRUE(same_bits(slice(out, 0, begin, ends[e]), floats_of(single))) << round;
    }
  }
}

TEST(MatmulGroups, AnEmptyDepthGivesTheBias) {
  Dice dice(5);
  const Tensor bias = random_floats(dice, {4, 20});
  const Tensor out(DType::float32, {4, 20});
  const int64_t sizes[] = {0, 3, 0, 1};
  grouped_matmul(Tensor(DType::bfloat16, {4, 0}), BlockTensor({Format::mxfp4, {4, 0, 20}, 1}),
                 {sizes}, out, {.bias = bias});
  const std::vector<float> biases = floats_of(bias);
  EXPECT_TRUE(same_bits(slice(out, 0, 2, 3), std::span(biases).subspan(20, 20)));
  EXPECT_TRUE(same_bits(slice(out, 0, 3, 4), std::span(biases).subspan(60, 20)));
}

TEST(MatmulGroups, MustCoverTheRows) {
  const Tensor a(DType::float32, {4, 8});
  const Tensor b(DType::float32, {2, 8, 6});
  const Tensor out(DType::float32, {4, 6});
  const auto run = [&](std::vector<int64_t> values, Groups::Kind kind = Groups::Kind::sizes) {
    grouped_matmul(a, b, {values, kind}, out);
  };
  EXPECT_ERROR(run({1, 2}), ValueError, "cover 3 rows, but a has 4");
  EXPECT_ERROR(run({1, INT64_MAX}), ValueError, "past the 4 rows");
  EXPECT_ERROR(run({-1, 5}), ValueError, "group_sizes[0] is -1");
  EXPECT_ERROR(run({3, 1}, Groups::Kind::ends), ValueError, "group_ends[1] is 1");
  EXPECT_ERROR(run({1, 2, 1}), ValueError, "3 entries, but b has 2");
  EXPECT_ERROR(grouped_matmul(a, select(b, 0, 0), {}, out), ValueError, "[E, K, N]");
  EXPECT_ERROR(grouped_matmul(a, b, {}, out, {.bias = out}), ValueError, "[N] or [E, N]");
}

ON_EVERY_ISA(MatmulEpilogue);

TEST_P(MatmulEpilogue, SwigluFollowsItsFormulaWithTheSameBitsEverywhere) {
  Dice dice(6);
  const Tensor bias = random_floats(dice, {2002}, 12);
  auto* inputs = static_cast<float*>(bias.data);
  for (int i = 0; i < 100; ++i) inputs[2 * i] *= 5;
  inputs[0] = inputs[3] = NAN;
  inputs[4] = inputs[7] = INFINITY;
  const auto run = [&](const Context& where) {
    return multiply(Tensor(DType::float32, {1, 0}), Tensor(DType::float32, {0, 2002}), where,
                    {.bias = bias, .activation = Activation::swiglu_oai});
  };
  const std::vector<float> out = floats_of(run(context()));
  EXPECT_TRUE(same_bits(run({.isa = Isa::portable}), out));
  EXPECT_TRUE(std::isnan(out[0]) && std::isnan(out[1]));
  for (size_t i = 2; i < out.size(); ++i) {
    const float gate = std::min(inputs[2 * i], 7.0F);
    const double expected = gate / (1 + std::exp(double{-1.702F * gate})) *
                            (std::clamp(inputs[2 * i + 1], -7.0F, 7.0F) + 1);
    ASSERT_NEAR(out[i], expected, 4e-7 * std::abs(expected) + 1e-35) << gate;
  }
}

TEST_P(MatmulEpilogue, TheResidualComesLastAndMayBeTheOutput) {
  Dice dice(7);
  const Tensor a = random_floats(dice, {35, 40});
  const Tensor b = random_floats(dice, {40, 53});
  const Tensor bias = random_floats(dice, {53});
  const Tensor out = random_floats(dice, {53, 35});
  std::vector<float> expected = floats_of(multiply(a, b, context(), {.bias = bias}));
  for (int i = 0; i < 35 * 53; ++i)
    expected[i] += static_cast<float*>(out.data)[i % 53 * 35 + i / 53];
  matmul(a, b, out.transposed(), {.bias = bias, .residual = out.transposed()}, context());
  EXPECT_TRUE(same_bits(out.transposed(), expected));
  EXPECT_ERROR(
      matmul(a, b, out.transposed(), {.residual = TensorView(out.data, out.dtype, {35, 53})}),
      ValueError, "overlaps residual");
}

}  // namespace
}  // namespace nibblas::test
