// Quantizing and dequantizing any shape, axis, stride and layout, against the slow reference.

#include <bit>
#include <cfenv>
#include <cmath>

#include "core/index.h"
#include "core/memory.h"
#include "formats/dense.h"
#include "support/block_reference.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/reference.h"

namespace nibblas::test {
namespace {

ON_EVERY_ISA(Quantize);

uint32_t bits_as(DType dtype, float x) {
  return dtype == DType::float32    ? reference::float32_bits(x)
         : dtype == DType::bfloat16 ? reference::bfloat16_bits(x)
                                    : reference::float16_bits(x);
}

/// A dense tensor of any type whose axes are in any order, padded, and that ends at a guard page.
struct Dense {
  Dense(Dice& dice, const Dims& shape, bool contiguous)
      : view(nullptr, dice.among({DType::float32, DType::bfloat16, DType::float16}), shape),
        bytes(storage_bits(view.dtype) / 8) {
    int64_t size = contiguous ? 1 : dice.among({1, 1, 1, 2});
    const int innermost =
        contiguous || dice.coin() ? shape.size() - 1 : dice.between(0, shape.size() - 1);
    for (int i = 0; i < shape.size(); ++i) {
      const int axis = (innermost - i + shape.size()) % shape.size();
      view.strides[axis] = size;
      size = size * shape[axis] + (contiguous ? 0 : dice.among({0, 0, 3}));
    }
    memory = guarded_memory(size * bytes);
    view.data = memory.get();
  }

  uint8_t* at(const Dims& position) const {
    return memory.get() + offset_of(position, view.strides) * bytes;
  }
  float operator[](const Dims& position) const { return load_float(at(position), view.dtype, 0); }

  MutableTensorView view;
  int bytes;
  std::shared_ptr<uint8_t> memory;
};

/// Short mantissas make ties common. Some tensors lie at the ends of the range, or hold specials.
void fill(Dice& dice, const Dense& x) {
  const bool narrow = x.view.dtype == DType::float16;
  const int top = narrow ? dice.between(-20, 15) : dice.among({-140, -126, -50, -3, 0, 5, 18, 127});
  const int spread = dice.among({0, 3, 12, 40});
  const int specials = dice.among({0, 0, 200});
  for (int64_t i = 0; i < element_count(x.view.shape); ++i) {
    const uint32_t mantissa =
        dice.bits() & dice.among({0x7FFFFFU, 0x7F0000U, 0x780000U, 0x600001U, 0U});
    float value =
        std::ldexp(std::bit_cast<float>(0x3F800000 | mantissa), top - dice.between(0, spread));
    if (dice.between(0, 9) == 0 || i / 64 % 7 == 3) value = 0;
    if (specials > 0 && dice.between(0, specials) == 0)
      value = dice.coin() ? HUGE_VALF : std::nanf("");
    const uint32_t bits = bits_as(x.view.dtype, dice.coin() ? value : -value);
    std::memcpy(x.at(position_of(i, x.view.shape)), &bits, x.bytes);
  }
}

/// A tensor in the plain layout, read by the index formulas of docs/formats.md.
class Plain {
 public:
  explicit Plain(const BlockTensor& q) : q_(q), scales_({q.format, q.shape(), q.axis}) {
    MutableBlockView to = q;
    to.scales = scales_.scales;
    to.layout = ScaleLayout::plain;
    to.scale_strides = scales_.scale_strides;
    to.scale_half_stride = 2;
    convert_scales(q, to);
  }

  uint8_t code(const Dims& position) const {
    const int64_t offset = offset_of(position, q_.codes.strides);
    const auto* codes = static_cast<const uint8_t*>(q_.codes.data);
    return storage_bits(q_.codes.dtype) == 4 ? codes[offset / 2] >> offset % 2 * 4 & 15
                                             : codes[offset];
  }

  uint32_t scale(Dims position) const {
    position[q_.axis] /= block_size(q_.format);
    const uint8_t* at =
        static_cast<uint8_t*>(scales_.scales) + offset_of(position, scales_.scale_strides);
    return q_.format == Format::hif4 ? load<uint32_t>(at) : *at;
  }

  float global(Dims position) const {
    if (q_.format != Format::nvfp4) return 1;
    for (int axis = 0; axis < position.size(); ++axis)
      position[axis] %= q_.global_scale.shape[axis];
    return static_cast<float*>(q_.global_scale.data)[offset_of(position, q_.global_scale.strides)];
  }

 private:
  BlockTensor q_;
  BlockTensor scales_;
};

void expect_reference_codes(const Dense& x, const BlockTensor& q, const QuantizeOptions& options) {
  const Plain plain(q);
  const int64_t block = block_size(q.format);
  Dims counts = q.shape();
  counts[q.axis] = (counts[q.axis] + block - 1) / block;
  for (int64_t i = 0; i < element_count(counts); ++i) {
    Dims start = position_of(i, counts);
    start[q.axis] *= block;
    std::vector<float> values;
    std::vector<uint8_t> codes;
    for (Dims at = start; at[q.axis] < std::min(start[q.axis] + block, q.shape()[q.axis]);
         ++at[q.axis]) {
      values.push_back(x[at]);
      codes.push_back(plain.code(at));
    }
    const auto expected =
        reference::quantize_block(values, q.format, options.rule.value_or(ScaleRule::floor),
                                  options.rounding.value_or(Rounding::even), plain.global(start));
    ASSERT_EQ(plain.scale(start), expected.scale)
        << to_string(start) << testing::PrintToString(values);
    ASSERT_EQ(codes, expected.codes) << to_string(start) << testing::PrintToString(values);
  }
}

void expect_global_scales(const Dense& x, const BlockTensor& q) {
  const TensorView& global = q.global_scale;
  std::vector<float> largest(element_count(global.shape));
  for (int64_t i = 0; i < element_count(q.shape()); ++i) {
    Dims at = position_of(i, q.shape());
    const float magnitude = std::abs(x[at]);
    for (int axis = 0; axis < at.size(); ++axis) at[axis] %= global.shape[axis];
    float& maximum = largest[offset_of(at, global.strides)];
    if (std::isfinite(magnitude)) maximum = std::max(maximum, magnitude);
  }
  for (size_t i = 0; i < largest.size(); ++i) {
    ASSERT_EQ(static_cast<const float*>(global.data)[i],
              largest[i] == 0 ? 1 : std::max(largest[i] / 2688, 0x1p-149F));
  }
}

void expect_reference_values(const BlockTensor& q, const Dense& out, const Context& context) {
  dequantize(q, out.view, context);
  const Plain plain(q);
  for (int64_t i = 0; i < element_count(q.shape()); ++i) {
    const Dims at = position_of(i, q.shape());
    const float expected =
        reference::decode(q.format, plain.code(at), plain.scale(at),
                          static_cast<int>(at[q.axis] % block_size(q.format)), plain.global(at));
    uint32_t bits = 0;
    std::memcpy(&bits, out.at(at), out.bytes);
    ASSERT_EQ(bits, bits_as(out.view.dtype, expected)) << to_string(at);
  }
}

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

BlockTensor poisoned(const BlockSpec& spec) {
  BlockTensor q(spec);
  std::memset(q.codes.data, 0xFF, spec.code_bytes());
  std::memset(q.scales, 0xFF, spec.scale_bytes());
  return q;
}

void check_round_trip(Dice& dice, const BlockSpec& spec, const QuantizeOptions& options,
                      bool contiguous, const Context& context) {
  SCOPED_TRACE(testing::Message() << name(spec.format) << to_string(spec.shape) << spec.axis
                                  << name(spec.layout));
  const Dense x(dice, spec.shape, contiguous);
  fill(dice, x);
  const BlockTensor q = poisoned(spec);
  std::memset(Workspace(1 << 20).data(), 0xFF, 1 << 20);  // the next call gets this scratch memory
  quantize(x.view, q, options, context);
  if (spec.format == Format::nvfp4) expect_global_scales(x, q);
  expect_reference_codes(x, q, options);
  const int64_t row_bytes = (spec.shape.back() + 1) / 2;
  const bool is_padded = storage_bits(q.codes.dtype) == 4 && spec.shape.back() % 2 != 0;
  for (int64_t end = row_bytes; is_padded && end <= spec.code_bytes(); end += row_bytes) {
    ASSERT_LT(static_cast<uint8_t*>(q.codes.data)[end - 1], 16) << "the padding nibble";
  }
  expect_reference_values(q, Dense(dice, spec.shape, contiguous), context);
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

std::string bytes_of(const BlockTensor& q) {
  return std::string(static_cast<char*>(q.codes.data), q.spec().code_bytes()) +
         std::string(static_cast<char*>(q.scales), q.spec().scale_bytes());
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

TEST_P(Quantize, LargeTensorsWhichBypassTheCachesEqualTheirParts) {
  constexpr int64_t kRows = 2112;
  constexpr int64_t kColumns = 2002;
  const Tensor x(DType::bfloat16, {kRows, kColumns});
  for (int64_t i = 0; i < kRows * kColumns; ++i)
    static_cast<uint16_t*>(x.data)[i] = 0x3E00 + i * 7919 % 509;
  const std::tuple<Format, int, DType> cases[] = {{Format::mxfp4, 1, DType::bfloat16},
                                                  {Format::mxfp8, 0, DType::bfloat16},
                                                  {Format::hif4, 1, DType::bfloat16},
                                                  {Format::nvfp4, 0, DType::float32}};
  for (const auto& [format, axis, dtype] : cases) {
    const float one = 1;
    QuantizeOptions options;
    if (format == Format::nvfp4) options.global_scale = TensorView(&one, DType::float32, {});
    const BlockTensor whole({format, x.shape, axis});
    const Tensor values(dtype, x.shape);
    quantize(x, whole, options, context());
    dequantize(whole, values, context());
    const BlockTensor part({format, {kRows / 33, kColumns}, axis});
    const Tensor part_values(values.dtype, part.shape());
    for (const int64_t begin : {int64_t{0}, kRows - kRows / 33}) {
      quantize(slice(x, 0, begin, begin + kRows / 33), part, options, context());
      dequantize(part, part_values, context());
      EXPECT_EQ(
          std::memcmp(slice(values, 0, begin, kRows).data, part_values.data, part_values.bytes()),
          0);
    }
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
