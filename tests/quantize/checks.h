// Compares quantized and dequantized tensors with the slow reference.
#pragma once

#include <bit>
#include <cmath>

#include "core/index.h"
#include "core/memory.h"
#include "formats/dense.h"
#include "support/block_reference.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/reference.h"

namespace nibblas::test {

inline constexpr std::initializer_list<DType> kFloats = {DType::float32, DType::bfloat16,
                                                         DType::float16};

inline uint32_t bits_as(DType dtype, float x) {
  return dtype == DType::float32    ? reference::float32_bits(x)
         : dtype == DType::bfloat16 ? reference::bfloat16_bits(x)
                                    : reference::float16_bits(x);
}

/// A dense tensor of any type whose axes are in any order, padded, and that ends at a guard page.
struct Dense {
  Dense(Dice& dice, const Dims& shape, bool contiguous)
      : Dense(dice, dice.among(kFloats), shape, contiguous) {}

  Dense(Dice& dice, DType dtype, const Dims& shape, bool contiguous)
      : view(nullptr, dtype, shape), bytes(storage_bits(view.dtype) / 8) {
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
  void set(const Dims& position, float value) const {
    const uint32_t bits = bits_as(view.dtype, value);
    std::memcpy(at(position), &bits, bytes);
  }

  MutableTensorView view;
  int bytes;
  std::shared_ptr<uint8_t> memory;
};

/// Short mantissas make ties common. Some tensors lie at the ends of the range, or hold specials.
inline void fill(Dice& dice, const Dense& x) {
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
    x.set(position_of(i, x.view.shape), dice.coin() ? value : -value);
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

inline void expect_reference_codes(const Dense& x, const BlockTensor& q,
                                   const QuantizeOptions& options) {
  const Plain plain(q);
  const int64_t block = options.block_size.value_or(block_size(q.format));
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
      ASSERT_EQ(plain.scale(at), plain.scale(start)) << to_string(at);
    }
    // One more element of that size gives a block the scale that min_amax asks for.
    if (options.min_amax && std::ranges::count(values, 0.0F) < std::ssize(values))
      values.push_back(static_cast<float>(*options.min_amax));
    auto expected =
        reference::quantize_block(values, q.format, options.rule.value_or(ScaleRule::floor),
                                  options.rounding.value_or(Rounding::even), plain.global(start));
    expected.codes.resize(codes.size());
    ASSERT_EQ(plain.scale(start), expected.scale)
        << to_string(start) << testing::PrintToString(values);
    ASSERT_EQ(codes, expected.codes) << to_string(start) << testing::PrintToString(values);
  }
}

inline void expect_global_scales(const Dense& x, const BlockTensor& q) {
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

/// Whether this CPU's own conversion takes a tie between subnormal float16 up, as Bochs 2.7 does.
inline bool cpu_misrounds_float16() {
  uint32_t bits = 0;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("f16c"))
    asm volatile("vcvtps2ph $0, %1, %0" : "=x"(bits) : "x"(0x1p-25F));
#endif
  return (bits & 0xFFFF) != 0;
}

inline void expect_reference_values(const BlockTensor& q, const Dense& out,
                                    const Context& context) {
  dequantize(q, out.view, context);
  const Plain plain(q);
  const bool skips_ties = out.view.dtype == DType::float16 && cpu_misrounds_float16();
  for (int64_t i = 0; i < element_count(q.shape()); ++i) {
    const Dims at = position_of(i, q.shape());
    const float expected =
        reference::decode(q.format, plain.code(at), plain.scale(at),
                          static_cast<int>(at[q.axis] % block_size(q.format)), plain.global(at));
    if (skips_ties && std::fmod(std::abs(expected), 0x1p-24F) == 0x1p-25F) continue;
    uint32_t bits = 0;
    std::memcpy(&bits, out.at(at), out.bytes);
    ASSERT_EQ(bits, bits_as(out.view.dtype, expected)) << to_string(at);
  }
}

inline BlockTensor poisoned(const BlockSpec& spec) {
  BlockTensor q(spec);
  std::memset(q.codes.data, 0xFF, spec.code_bytes());
  std::memset(q.scales, 0xFF, spec.scale_bytes());
  return q;
}

inline void check_round_trip(Dice& dice, const BlockSpec& spec, const QuantizeOptions& options,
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

inline std::string bytes_of(const BlockTensor& q) {
  return std::string(static_cast<char*>(q.codes.data), q.spec().code_bytes()) +
         std::string(static_cast<char*>(q.scales), q.spec().scale_bytes());
}

}  // namespace nibblas::test
