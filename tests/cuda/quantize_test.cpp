#include <cmath>

#include "cuda/mirror.h"
#include "formats/block_views.h"

namespace nibblas::test {
namespace {

testing::AssertionResult same_quantize(const TensorView& x, const BlockSpec& spec,
                                       const QuantizeOptions& options = {}) {
  Dice dice(1);
  const BlockTensor out = random_blocks(dice, spec);
  Mirror mirror;
  cuda::quantize(mirror(x), mirror(out), options, nullptr);
  quantize(x, out, options, {.threads = 1});
  return mirror.matches_host() << " for " << name(spec.format) << " from " << name(x.dtype)
                               << to_string(x.shape) << " along " << spec.axis;
}

testing::AssertionResult same_dequantize(const BlockView& x, const MutableTensorView& out) {
  Mirror mirror;
  cuda::dequantize(mirror(x), mirror(out), nullptr);
  dequantize(x, out, {.threads = 1});
  return mirror.matches_host() << " for " << name(x.format) << " to " << name(out.dtype)
                               << to_string(out.shape) << " along " << x.axis;
}

/// Rows of 64 with ties and their neighbours, at any magnitude, some with zeros, infinity or NaN.
Tensor awkward_values(Dice& dice, DType dtype, int64_t rows) {
  const Tensor values(DType::float32, {rows, 64});
  auto* value = static_cast<float*>(values.data);
  for (int64_t row = 0; row < rows; ++row) {
    const int exponent = dice.among({-6, dice.between(-20, 8), dice.between(-155, 121)});
    const int kind = dice.between(0, 15);
    for (int i = 0; i < 64; ++i, ++value) {
      *value =
          std::ldexp(static_cast<float>(dice.between(-127, 127)), exponent - dice.between(0, 2));
      if (kind < 6) *value = std::nextafter(*value, dice.among({-HUGE_VALF, HUGE_VALF, *value}));
      if (kind == 6) *value = std::ldexp(*value, -dice.between(0, 150));
      if (kind == 7 || kind == 8) *value = dice.among({0.0F, -0.0F});
      if (kind >= 8 && kind <= 10 && dice.between(0, 30) == 0)
        *value = dice.among({NAN, -NAN, HUGE_VALF, -HUGE_VALF});
    }
  }
  const Tensor tensor(dtype, values.shape);
  cast(values, tensor);
  return tensor;
}

/// Every combination that the format takes.
std::vector<QuantizeOptions> every_option(Format format) {
  std::vector<QuantizeOptions> all;
  for (int i = 0; i < 6 * 5 * 5 * 5; ++i) {
    QuantizeOptions options;
    if (i % 6 > 0) options.preset = static_cast<Preset>(i % 6 - 1);
    if (i / 6 % 5 > 0) options.rule = static_cast<ScaleRule>(i / 6 % 5 - 1);
    if (i / 30 % 5 > 0) options.rounding = static_cast<Rounding>(i / 30 % 5 - 1);
    if (i / 150 > 0) options.scale_alg = i / 150 - 1;
    if (options.scale_alg && options.preset != Preset::ascend) continue;
    if (options.scale_alg == 2) options.dst_type_max = options.rounding ? 7.5 : 7;
    try {
      check_options(format, options);
    } catch (const ValueError&) {
      continue;
    }
    all.push_back(options);
  }
  return all;
}

BlockSpec random_spec(Dice& dice, Format format) {
  BlockSpec spec{format, Dims::filled(dice.between(1, 3), 2)};
  spec.axis = dice.between(0, spec.shape.size() - 1);
  spec.shape.back() = dice.among({1, 3, 16, 33, 64});
  spec.shape[spec.axis] = dice.among({1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 128, 160});
  const auto layout = static_cast<ScaleLayout>(dice.between(0, 3));
  if (has_layout(format, layout, spec.shape.size(), spec.axis)) spec.layout = layout;
  if (format == Format::nvfp4 && dice.coin()) {
    const bool has_experts = spec.shape.size() == 3 && spec.axis > 0;
    spec.global_scope = has_experts && dice.coin() ? GlobalScope::expert : GlobalScope::row;
  }
  return spec;
}

TEST(CudaQuantize, WritesTheBytesOfEveryRuleAndPreset) {
  Dice dice(1);
  for (const Format format : all_formats()) {
    int turn = 0;
    for (const QuantizeOptions& options : every_option(format)) {
      const bool is_mx = scale_dtype(format) == DType::e8m0;
      const Tensor x = awkward_values(dice, kFloatTypes[turn++ % 4 % 3], is_mx ? 128 : 512);
      BlockSpec spec{format, x.shape};
      if (format == Format::nvfp4) spec.global_scope = GlobalScope::row;
      EXPECT_TRUE(same_quantize(x, spec, options)) << "options " << turn;
    }
    EXPECT_GT(turn, 4);
  }
}

TEST(CudaQuantize, TakesAnyAxisLengthAndLayout) {
  Dice dice(2);
  for (int turn = 0; turn < 270; ++turn) {
    const BlockSpec spec = random_spec(dice, all_formats()[turn % 9]);
    const bool transposed = spec.shape.size() > 1 && dice.coin();
    const Tensor x = random_floats(dice, kFloatTypes[dice.between(0, 2)],
                                   transposed ? spec.shape.transposed() : spec.shape);
    const TensorView view = x;
    EXPECT_TRUE(same_quantize(transposed ? view.transposed() : view, spec)) << "turn " << turn;
  }
  for (const Dims& shape : {Dims{0, 32}, Dims{3, 0}}) {
    const Tensor x(DType::float32, shape);
    EXPECT_TRUE(same_quantize(x, {Format::mxfp4, shape}));
    EXPECT_TRUE(same_quantize(x, {Format::nvfp4, shape}));
  }
}

TEST(CudaQuantize, SharesScalesAndRaisesSmallMaxima) {
  Dice dice(8);
  for (int turn = 0; turn < 90; ++turn) {
    const Format format = all_formats()[turn % 9];
    if (scale_dtype(format) != DType::e8m0) continue;
    const Tensor values = awkward_values(dice, kFloatTypes[dice.between(0, 2)], 3 * 18);
    const TensorView rows(values.data, values.dtype, {3, dice.among({40, 224, 1100})}, {1152, 1});
    const TensorView x = dice.coin() ? rows : rows.transposed();
    const BlockSpec spec{format, x.shape, x.shape[0] == 3 ? 1 : 0,
                         dice.among({ScaleLayout::plain, ScaleLayout::ascend})};
    QuantizeOptions options{.rule = static_cast<ScaleRule>(dice.between(0, 3))};
    if (turn % 4 != 0) options.block_size = dice.among({64, 96, 1024});
    if (turn % 2 == 0) options.min_amax = dice.among({1e-3, 100.0});
    EXPECT_TRUE(same_quantize(x, spec, options)) << "turn " << turn;
  }
}

TEST(CudaQuantize, MeasuresAGlobalScaleOnBothSidesOfAStretch) {
  Dice dice(3);
  for (const int64_t at : {0, 4095, 4096, 4111}) {
    const Tensor x = random_floats(dice, DType::float32, {3, 4112});
    static_cast<float*>(x.data)[4112 + at] = -77;
    static_cast<float*>(x.data)[5] = HUGE_VALF;
    EXPECT_TRUE(same_quantize(x, {Format::nvfp4, x.shape}));
  }
}

TEST(CudaQuantize, TakesGlobalScalesFromTheHost) {
  Dice dice(4);
  for (const int64_t rows : {1, 768, 769}) {
    const BlockSpec spec{
        .format = Format::nvfp4, .shape = {rows, 32}, .global_scope = GlobalScope::row};
    const BlockTensor given = random_blocks(dice, spec);
    EXPECT_TRUE(same_quantize(random_floats(dice, DType::bfloat16, spec.shape), spec,
                              {.global_scale = given.global_scale}));
  }
  const Tensor x = random_floats(dice, DType::float32, {32});
  const float bad = -1;
  EXPECT_ERROR(same_quantize(x, {Format::nvfp4, x.shape},
                             {.global_scale = TensorView(&bad, DType::float32, {})}),
               ValueError, "must be above 0");
}

TEST(CudaQuantize, RefusesMisalignedElements) {
  Dice dice(5);
  const Tensor bytes = random_bytes(dice, DType::uint8, {200});
  const TensorView x(cuda::bytes_of(bytes.data) + 2, DType::float32, {32});
  EXPECT_ERROR(same_quantize(x, {Format::mxfp4, x.shape}), ValueError, "multiple of its element");
}

TEST(CudaDequantize, DecodesEveryCodeUnderEveryScale) {
  Dice dice(6);
  for (const Format format : all_formats()) {
    const int64_t length = storage_bits(element_dtype(format)) == 4 ? 64 : 256;
    const BlockTensor x = random_blocks(dice, {format, {256, length}});
    for (int64_t i = 0; length == 256 && i < x.spec().code_bytes(); ++i)
      cuda::bytes_of(x.codes.data)[i] = static_cast<uint8_t>(i);
    for (int64_t i = 0; i < x.spec().scale_bytes(); i += format == Format::hif4 ? 4 : 1)
      cuda::bytes_of(x.scales)[i] = static_cast<uint8_t>(i / x.scale_strides[0]);
    for (const DType dtype : kFloatTypes)
      EXPECT_TRUE(same_dequantize(x, random_bytes(dice, dtype, x.shape())));
  }
}

TEST(CudaDequantize, TakesAnyAxisLengthAndLayout) {
  Dice dice(7);
  for (int turn = 0; turn < 270; ++turn) {
    const BlockTensor x = random_blocks(dice, random_spec(dice, all_formats()[turn % 9]));
    const bool transposed = x.rank() > 1 && dice.coin();
    const Tensor out = random_bytes(dice, kFloatTypes[dice.between(0, 2)],
                                    transposed ? x.shape().transposed() : x.shape());
    const MutableTensorView view = out;
    EXPECT_TRUE(same_dequantize(x, transposed ? view.transposed() : view)) << "turn " << turn;
  }
}

}  // namespace
}  // namespace nibblas::test
