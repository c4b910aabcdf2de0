// Quantizing and dequantizing any shape, axis, stride and layout, against the slow reference.

#include <cfenv>

#include "quantize/checks.h"

namespace nibblas::test {
namespace {

ON_EVERY_ISA(Quantize);

BlockSpec random_spec(Dice& dice, Format format) {
  BlockSpec spec{format, {}};
  const int rank = dice.between(1, 4);
  for (int i = 0; i < rank; ++i) spec.shape.push_back(dice.between(1, 4));
  spec.axis = dice.between(0, rank - 1);
  spec.shape[dice.between(0, rank - 1)] = dice.between(0, 40);
  spec.shape[spec.axis] = dice.between(0, 140);
  const bool matrix = rank >= 2 && spec.axis >= rank - 2;
  if (matrix) spec.layout = dice.among({ScaleLayout::plain, ScaleLayout::ascend});
  if (matrix && format != Format::hif4 && dice.coin())
    spec.layout = dice.among({ScaleLayout::swizzled, ScaleLayout::ascend_nz});
  if (format == Format::nvfp4) {
    spec.global_scope = dice.among({GlobalScope::tensor, GlobalScope::row,
                                    matrix && rank > 2 ? GlobalScope::expert : GlobalScope::row});
  }
  return spec;
}

TEST_P(Quantize, RandomTensors) {
  for (int seed = 0; seed < 360 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Format format = all_formats()[seed % 9];
    QuantizeOptions options;
    if (scale_dtype(format) == DType::e8m0)
      options.rule = static_cast<ScaleRule>(dice.between(0, 3));
    if (dice.coin()) options.rounding = static_cast<Rounding>(dice.between(0, 3));
    check_round_trip(dice, random_spec(dice, format), options, dice.coin(),
                     context(dice.between(1, 3)));
  }
}

TEST_P(Quantize, LongBlocksAndALeastMaximum) {
  for (int seed = 0; seed < 84 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    QuantizeOptions options{.rule = static_cast<ScaleRule>(dice.between(0, 3)),
                            .rounding = dice.among({Rounding::even, Rounding::floor}),
                            .block_size = dice.among({32, 64, 96, 1024})};
    if (dice.coin()) options.min_amax = dice.among({0.0, 1e-40, 0.7, 3e38});
    BlockSpec spec = random_spec(dice, all_formats()[seed % 7]);
    if (seed % 12 == 0) spec = {spec.format, {3, 9000}};  // blocks that cross tiles
    check_round_trip(dice, spec, options, dice.coin(), context(dice.between(1, 3)));
  }
}

TEST_P(Quantize, ShortAxesInOneBoxAndInSeveral) {
  const std::pair<Dims, int> cases[] = {{{23, 70, 3}, 1}, {{131, 18}, 0},     {{3, 100, 40}, 1},
                                        {{97, 5, 7}, 0},  {{700, 5}, 1},      {{150, 37}, 1},
                                        {{2, 1101}, 0},   {{9, 33, 2, 6}, 1}, {{12, 7, 48}, 2},
                                        {{40, 66}, 0},    {{23001, 3}, 0},    {{23, 97, 34}, 1}};
  for (int seed = 0; seed < 82 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto& [shape, axis] = cases[seed < 80 ? seed % 10 : seed - 70];  // the last two are slow
    BlockSpec spec{all_formats()[seed % 9], shape, axis};
    if (axis >= shape.size() - 2 && dice.coin()) spec.layout = ScaleLayout::ascend;
    if (spec.format == Format::nvfp4 && dice.coin()) spec.global_scope = GlobalScope::row;
    QuantizeOptions options;
    if (scale_dtype(spec.format) == DType::e8m0 && seed % 7 == 0) options.block_size = 64;
    check_round_trip(dice, spec, options, dice.coin(), context(dice.between(1, 3)));
  }
}

TEST_P(Quantize, BothSidesOfEveryTileEdge) {
  Dice dice(1);
  for (const Format format : {Format::mxfp4, Format::mxfp8, Format::nvfp4, Format::hif4}) {
    for (const int64_t size : {255, 257, 511, 512, 513, 2047, 2048, 2049}) {
      check_round_trip(dice, {format, {2, size}, 1, ScaleLayout::ascend}, {}, size > 257,
                       context());
      check_round_trip(dice, {format, {5, size}, 0, ScaleLayout::ascend}, {}, size > 257,
                       context());
    }
    check_round_trip(dice, {format, {129, 33}, 1}, {}, true, context());
  }
}

TEST_P(Quantize, EveryCodeUnderEveryScaleByteDecodes) {
  Dice dice(2);
  for (const Format format : all_formats()) {
    const BlockTensor q({format, {256, storage_bits(element_dtype(format)) == 4 ? 64 : 256}});
    const int64_t row_bytes = q.spec().code_bytes() / 256;
    for (int64_t i = 0; i < 256 * row_bytes; ++i) static_cast<uint8_t*>(q.codes.data)[i] = i * 37;
    const int64_t scale_bytes = q.spec().scale_bytes() / 256;
    for (int64_t i = 0; i < 256 * scale_bytes; ++i) {
      static_cast<uint8_t*>(q.scales)[i] =
          format == Format::hif4 && i % 4 != 0 ? dice.bits() : i / scale_bytes;
    }
    if (format == Format::nvfp4) store(q.global_scale.data, 0.3F);
    for (int i = 0; i < 3; ++i) expect_reference_values(q, Dense(dice, q.shape(), true), context());
  }
}

TEST_P(Quantize, PaddingIsZero) {
  const std::vector<float> zeros(size_t{3} * 65);
  for (const ScaleLayout layout :
       {ScaleLayout::ascend, ScaleLayout::swizzled, ScaleLayout::ascend_nz}) {
    for (const int axis : {0, 1}) {
      const BlockTensor q = poisoned({Format::mxfp4, {3, 65}, axis, layout});
      quantize({zeros.data(), DType::float32, {3, 65}}, q, {}, context());
      EXPECT_EQ(bytes_of(q).find_first_not_of('\0'), std::string::npos);
    }
  }
}

// The Python tests compare the presets with their producers, on the fastest instruction set.
TEST_P(Quantize, PresetsAgreeWithThePortableCodeInAnyFloatingPointMode) {
  const std::pair<Format, QuantizeOptions> cases[] = {
      {Format::mxfp4, {.preset = Preset::ggml}},
      {Format::nvfp4, {.preset = Preset::ggml}},
      {Format::nvfp4, {.preset = Preset::torchao}},
      {Format::nvfp4, {.preset = Preset::ascend}},
      {Format::mxfp8, {.rule = ScaleRule::rceil, .preset = Preset::torchao}},
      {Format::mxfp4, {.preset = Preset::ascend, .scale_alg = 2, .dst_type_max = 7.5}},
      {Format::hif4, {.preset = Preset::ascend, .scale_alg = 1}},
      {Format::hif4, {.preset = Preset::hif4_paper}},
  };
  for (int seed = 0; seed < 80; ++seed) {
    Dice dice(seed);
    const auto& [format, options] = cases[seed % 8];
    const BlockSpec spec = random_spec(dice, format);
    const Dense x(dice, spec.shape, false);
    fill(dice, x);
    const BlockTensor expected = poisoned(spec);
    const BlockTensor actual = poisoned(spec);
    quantize(x.view, expected, options, {.isa = Isa::portable});
    std::fesetround(FE_UPWARD);
    quantize(x.view, actual, options, context());
    std::fesetround(FE_TONEAREST);
    ASSERT_EQ(bytes_of(actual), bytes_of(expected)) << seed;
  }
}

void expect_whole_to_equal_parts(const TensorView& x, Format format, int axis, DType dtype,
                                 const Context& context) {
  SCOPED_TRACE(testing::Message() << name(format) << to_string(x.shape) << axis);
  constexpr int64_t kPartRows = 64;
  const float one = 1;
  QuantizeOptions options;
  if (format == Format::nvfp4) options.global_scale = TensorView(&one, DType::float32, {});
  const BlockTensor whole({format, x.shape, axis});
  const Tensor values(dtype, x.shape);
  quantize(x, whole, options, context);
  dequantize(whole, values, context);
  const BlockTensor part({format, {kPartRows, x.shape[1]}, axis});
  const Tensor part_values(dtype, part.shape());
  for (const int64_t begin : {int64_t{0}, x.shape[0] - kPartRows}) {
    quantize(slice(x, 0, begin, begin + kPartRows), part, options, context);
    dequantize(part, part_values, context);
    EXPECT_EQ(std::memcmp(slice(values, 0, begin, x.shape[0]).data, part_values.data,
                          part_values.bytes()),
              0);
  }
}

TEST_P(Quantize, LargeTensorsWhichBypassTheCachesEqualTheirParts) {
  const Tensor x(DType::bfloat16, {2112, 2016});
  for (int64_t i = 0; i < element_count(x.shape); ++i)
    static_cast<uint16_t*>(x.data)[i] = 0x3E00 + i * 7919 % 509;
  const std::tuple<Format, int, DType> cases[] = {{Format::mxfp4, 1, DType::bfloat16},
                                                  {Format::mxfp8, 0, DType::bfloat16},
                                                  {Format::hif4, 1, DType::float16},
                                                  {Format::nvfp4, 0, DType::float32}};
  for (const auto& [format, axis, dtype] : cases) {
    expect_whole_to_equal_parts(x, format, axis, dtype, context());
    expect_whole_to_equal_parts(slice(x, 1, 0, 2002), format, axis, dtype, context());
  }
}

TEST_P(Quantize, GlobalScalesMayBeStridedAndAreKeptIfGivenOnesAreBad) {
  const std::vector<float> x(32, 2688);
  const BlockTensor q(
      {Format::nvfp4, {2, 16}, 1, ScaleLayout::plain, ScaleOrder::follow, GlobalScope::row});
  std::vector<float> stored(3, 7);
  MutableBlockView out = q;
  out.global_scale = {stored.data(), DType::float32, {2, 1}, {2, 1}};
  const auto quantize_with = [&](const std::vector<float>& given) {
    const TensorView every_other(given.data(), DType::float32, {2, 1}, {2, 1});
    quantize({x.data(), DType::float32, {2, 16}}, out, {.global_scale = every_other}, context());
  };
  EXPECT_ERROR(quantize_with({2, 3, 0}), ValueError, "global_scale must be above 0");
  EXPECT_THAT(stored, testing::ElementsAre(7, 7, 7));
  quantize_with({2, 0, 3});
  EXPECT_THAT(stored, testing::ElementsAre(2, 7, 3));
  quantize({x.data(), DType::float32, {2, 16}}, out, {}, context());
  EXPECT_THAT(stored, testing::ElementsAre(1, 7, 1));
}

TEST(Layouts, TransposedViewsConvertAsTheirCopiesDo) {
  Dice dice(3);
  for (const int64_t rows : {1, 6}) {
    const Dense x(dice, {64, rows}, true);
    fill(dice, x);
    const BlockTensor stored({Format::mxfp4, x.view.shape, 0});
    const BlockTensor copy({Format::mxfp4, {rows, 64}});
    quantize(x.view, stored);
    quantize(x.view.transposed(), copy);
    const auto converted = [](const BlockView& q) {
      const Tensor gguf(DType::uint8, gguf_shape(q.format, q.shape()));
      to_gguf(q, gguf);
      return std::string(static_cast<char*>(gguf.data), gguf.bytes());
    };
    const auto as_nz = [](const TensorView& codes) {
      const Tensor nz(codes.dtype, nz_shape(codes.dtype, codes.shape));
      to_nz(codes, nz);
      return std::string(static_cast<char*>(nz.data), nz.bytes());
    };
    EXPECT_EQ(converted(stored.transposed()), converted(copy));
    EXPECT_EQ(as_nz(stored.codes.transposed()), as_nz(copy.codes));
    EXPECT_EQ(as_nz(copy.codes.transposed()), as_nz(stored.codes));
  }
}

TEST_P(Quantize, RowsMoreThan32BitsApart) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 64;
  const auto input = sparse_memory(4 * kFar + 4096);
  const auto output = sparse_memory(kFar + 4096);
  const MutableTensorView x(input.get(), DType::float32, {2, 32}, {kFar, 1});
  store(input.get() + 4 * kFar, 24.0F);
  MutableBlockView q({Format::mxfp4, {2, 32}}, output.get(), output.get() + 64);
  q.codes.strides[0] = 2 * kFar;
  q.scale_strides[0] = kFar;
  quantize(x, q, {}, context());
  EXPECT_EQ(output.get()[kFar], 7);
  EXPECT_EQ(output.get()[kFar + 64], 129);
  output.get()[kFar] = 1;
  dequantize(q, x, context());
  EXPECT_EQ(load<float>(input.get() + 4 * kFar), 2);
}

TEST_P(Quantize, CastsAgreeWithThePortableCodeAndKeepEveryValue) {
  const Tensor x(DType::bfloat16, {65536});
  for (int i = 0; i < 65536; ++i) static_cast<uint16_t*>(x.data)[i] = i;
  for (const DType dtype : {DType::e2m1, DType::e1m2, DType::e2m3, DType::e3m2, DType::e4m3,
                            DType::e5m2, DType::e8m0, DType::hif8, DType::float16}) {
    if (dtype == DType::float16 && cpu_misrounds_float16()) continue;
    const Tensor codes(dtype, x.shape);
    const Tensor again(dtype, x.shape);
    const Tensor values(DType::float32, x.shape);
    const Tensor values_again(DType::float32, x.shape);
    cast(x, codes, {}, context());
    cast(x, again, {}, {.isa = Isa::portable});
    EXPECT_EQ(std::memcmp(codes.data, again.data, codes.bytes()), 0) << name(dtype);
    cast(codes, values, {}, context());
    cast(values, again, {}, context());
    cast(again, values_again, {}, {.isa = Isa::portable});
    EXPECT_EQ(std::memcmp(values.data, values_again.data, values.bytes()), 0) << name(dtype);
  }
}

}  // namespace
}  // namespace nibblas::test
