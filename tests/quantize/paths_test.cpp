// The fast paths, at the sizes that reach them and the values at which their tables change.

#include "quantize/checks.h"

namespace nibblas::test {
namespace {

ON_EVERY_ISA(QuantizePaths);

/// `values` as `lines` equal parts, each of which runs along `axis`.
Dense matrix_of(const std::vector<float>& values, DType dtype, int64_t lines, int axis) {
  Dice dice(0);
  const int64_t length = std::ssize(values) / lines;
  Dense x(dice, dtype, axis == 1 ? Dims{lines, length} : Dims{length, lines}, true);
  for (int64_t i = 0; i < lines * length; ++i)
    x.set(axis == 1 ? Dims{i / length, i % length} : Dims{i % length, i / length}, values[i]);
  return x;
}

/// Moves a positive value by units in its type's last place.
float step(DType dtype, float x, int units) {
  const int shift = dtype == DType::float32 ? 0 : 16;
  return std::bit_cast<float>((bits_as(dtype, x) + units) << shift);
}

TEST_P(QuantizePaths, LongRunsReadInPlaceWithAndWithoutAnOddBlock) {
  Dice dice(1);
  // Their last steps overlap. The first is read as one run, and the second as one for each row.
  const std::tuple<Dims, int, int64_t> cases[] = {
      {{2, 1088}, 1, 0}, {{2, 576}, 1, 3}, {{66, 144}, 0, 3}};
  for (const Format format : all_formats()) {
    for (const DType dtype : kFloats) {
      for (const auto& [shape, axis, padding] : cases) {
        SCOPED_TRACE(testing::Message() << name(format) << name(dtype) << to_string(shape));
        Dense x(dice, dtype, {shape[0], shape[1] + padding}, true);
        x.view.shape = shape;
        for (int64_t i = 0; i < element_count(shape); ++i) {
          const auto value =
              static_cast<float>(dice.between(-2047, 2047) & dice.among({-1, -1, -64}));
          x.set(position_of(i, shape), std::ldexp(value, dice.between(-12, -8)));
        }
        const BlockTensor q = poisoned({format, shape, axis});
        quantize(x.view, q, {}, context());
        expect_reference_codes(x, q, {});
        if (axis == 0 && dtype != DType::bfloat16) continue;
        const float odd = dice.among({HUGE_VALF, std::nanf(""), 0x1.8p-130F});
        for (int64_t i = 0; i < 64; ++i) x.set(axis == 1 ? Dims{0, i} : Dims{i, 0}, odd);
        quantize(x.view, q, {}, context());
        expect_reference_codes(x, q, {});
      }
    }
  }
}

TEST_P(QuantizePaths, MxOnBothSidesOfTheLeastOrdinaryBlock) {
  for (const Format format : {Format::mxfp4, Format::mxfp8_e5m2, Format::mxint8}) {
    for (const float largest : {0x1.fep127F, 0x1p-90F, 0x1.fep-91F, 0x1p-112F, 0x1p-126F}) {
      std::vector<float> values(512);
      for (int i = 0; i < 512; ++i)
        values[i] = std::ldexp(i / 32 % 2 == 0 ? largest : -largest, -(i % 32) * (1 + i / 256));
      const Dense x = matrix_of(values, DType::bfloat16, 1, 1);
      const BlockTensor q = poisoned({format, x.view.shape});
      quantize(x.view, q, {.rule = ScaleRule::ceil}, context());
      expect_reference_codes(x, q, {.rule = ScaleRule::ceil});
    }
  }
}

/// Two blocks for each scale byte, which hold the values around each midpoint between codes.
std::vector<float> nvfp4_edges(DType dtype, float global) {
  std::vector<float> values;
  for (int scale = 1; scale <= 127; ++scale) {
    // The last is too large for any scale, so its elements saturate.
    const float divisor =
        scale < 127 ? static_cast<float>(kE4M3.decode(scale)) * global : 4e5F * global;
    for (const int side : {-1, 1}) {
      values.insert(values.end(), {6 * divisor, side < 0 ? -0.0F : -0x1p-133F});
      for (const float middle : {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F}) {
        values.push_back(step(dtype, middle * divisor, side));
        values.push_back(static_cast<float>(side) * middle * divisor);
      }
    }
  }
  return values;
}

TEST_P(QuantizePaths, Nvfp4AroundEveryMidpointUnderEveryScale) {
  // Powers of two make exact ties. Tables serve from 2^-100 to 2^7.
  for (const float global : {0x1p-9F, 1.0F / 2688, 0.0123F, 0x1p-81F, 0x1p-101F, 0x1p7F, 0x1p20F}) {
    for (const DType dtype : {DType::bfloat16, DType::float32}) {
      SCOPED_TRACE(testing::Message() << global << name(dtype));
      const Dense x = matrix_of(nvfp4_edges(dtype, global), dtype, 1, 1);
      const BlockTensor q = poisoned({Format::nvfp4, x.view.shape});
      quantize(x.view, q, {.global_scale = TensorView(&global, DType::float32, {})}, context());
      expect_reference_codes(x, q, {});
    }
  }
}

TEST_P(QuantizePaths, Nvfp4RowsMeasuredOnTheWayOrBeforehand) {
  Dice dice(2);
  for (const int64_t length : {40, 2047, 2048, 2880, 65537}) {
    const Dense x(dice, DType::bfloat16, {length > 2880 ? 1 : 4, length}, true);
    for (int64_t i = 0; i < element_count(x.view.shape); ++i) {
      const Dims at = position_of(i, x.view.shape);
      x.set(at, static_cast<float>(dice.between(-99, 99) * (1 + at[0])));
    }
    x.set({0, length - 1}, -300);
    for (const float first : {1.0F, HUGE_VALF}) {
      x.set({0, 0}, first);
      const BlockTensor q = poisoned({Format::nvfp4, x.view.shape, 1, ScaleLayout::plain,
                                      ScaleOrder::follow, GlobalScope::row});
      quantize(x.view, q, {}, context());
      expect_global_scales(x, q);
      if (length <= 2880) expect_reference_codes(x, q, {});
    }
  }
}

/// Every bfloat16 from 1/16 to 8 times the base scale, in a group with each number of doublings.
std::vector<float> hif4_edges(DType dtype, float base) {
  Dice dice(3);
  std::vector<float> values;
  for (int units = -7 * 128; units < 0; ++units) {
    float value = std::min(step(DType::bfloat16, 8 * base, units), 7 * base);
    if (dtype == DType::float32)
      value = step(dtype, value, dice.among({0, 0x7FFF, 0x8000, 0x8001}));
    for (const float neighbour : {0.0F, 5 * base}) {
      if (values.size() % 64 == 0) values.insert(values.end(), 8, 7 * base);
      values.insert(values.end(), {0, value, 0, 0, -value, 0, neighbour, 0});
    }
  }
  return values;
}

TEST_P(QuantizePaths, Hif4AtEveryValueUnderEveryReciprocal) {
  const std::pair<DType, int> cases[] = {
      {DType::bfloat16, 1}, {DType::bfloat16, 0}, {DType::float32, 1}};
  for (const float base : {1.0F, 0x1.4p-20F, 0x1.8p3F, 0x1.cp0F}) {
    for (const auto& [dtype, axis] : cases) {
      SCOPED_TRACE(testing::Message() << base << name(dtype) << axis);
      const Dense x = matrix_of(hif4_edges(dtype, base), dtype, 256, axis);
      const BlockTensor q = poisoned({Format::hif4, x.view.shape, axis});
      quantize(x.view, q, {}, context());
      expect_reference_codes(x, q, {});
    }
  }
}

TEST_P(QuantizePaths, Hif4PresetsDoubleFromTheirOwnThresholds) {
  const auto rounded = [](double x) {
    return std::bit_cast<float>(reference::bfloat16_bits(static_cast<float>(x)) << 16);
  };
  const QuantizeOptions ascend{.preset = Preset::ascend, .scale_alg = 1};
  const QuantizeOptions paper{.preset = Preset::hif4_paper};
  for (int i = 0; i < 4 * 2 * 2; ++i) {
    const float base = 1 + static_cast<float>(i % 4) / 4;
    const bool exact = i / 4 % 2 == 0;
    const int axis = i / 8;
    const double reciprocal = rounded(1 / base);
    const DType precision = exact ? DType::float32 : DType::bfloat16;
    std::vector<float> values(size_t{7} * 64, 7 * base);
    for (int block = 0; block < 7; ++block) {
      std::fill_n(&values[int64_t{64} * block], 8,
                  step(precision, static_cast<float>((exact ? 4 : 3.75) / reciprocal), block - 3));
    }
    const Dense x = matrix_of(values, DType::float32, 7, axis);
    const BlockTensor q = poisoned({Format::hif4, x.view.shape, axis});
    quantize(x.view, q, exact ? paper : ascend, context());
    for (int64_t block = 0; block < 7; ++block) {
      const double product = values[64 * block] * reciprocal;
      EXPECT_EQ(static_cast<uint32_t*>(q.scales)[block] >> 8 & 1,
                exact ? product >= 4 : rounded(product) >= 3.75)
          << i << " " << block;
    }
  }
}

TEST_P(QuantizePaths, ValuesFromTablesEqualThoseOfSmallerTensors) {
  constexpr int64_t kRows = 64;  // 2^17 elements, from which tables are used
  Dice dice(4);
  for (const Format format : {Format::mxfp4, Format::mxfp4_e1m2, Format::nvfp4}) {
    const BlockTensor q({format, {kRows, 2048}});
    std::generate_n(static_cast<uint8_t*>(q.codes.data), q.spec().code_bytes(),
                    [&] { return dice.bits(); });
    std::generate_n(static_cast<uint8_t*>(q.scales), q.spec().scale_bytes(),
                    [&] { return dice.bits(); });
    if (format == Format::nvfp4) store(q.global_scale.data, 0.3F);
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      const Tensor whole(dtype, q.shape());
      const Tensor parts(dtype, q.shape());
      dequantize(q, whole, context());
      for (const int64_t begin : {int64_t{0}, kRows / 2}) {
        const MutableTensorView half(static_cast<uint16_t*>(parts.data) + begin * 2048, dtype,
                                     {kRows / 2, 2048});
        dequantize(slice(q, 0, begin, begin + kRows / 2), half, context());
      }
      EXPECT_EQ(std::memcmp(whole.data, parts.data, whole.bytes()), 0)
          << name(format) << name(dtype);
    }
  }
}

TEST_P(QuantizePaths, OrdinaryScalesDecodeToBfloat16OnBothAxes) {
  Dice dice(5);
  for (const Format format : all_formats()) {
    for (const int axis : {0, 1}) {
      const BlockTensor q({format, axis == 0 ? Dims{66, 38} : Dims{3, 1062}, axis});
      std::generate_n(static_cast<uint8_t*>(q.codes.data), q.spec().code_bytes(),
                      [&] { return dice.bits(); });
      std::generate_n(static_cast<uint8_t*>(q.scales), q.spec().scale_bytes(),
                      [&] { return dice.between(17, 126) + dice.among({0, 128}); });
      if (format == Format::nvfp4) store(q.global_scale.data, axis == 0 ? 0.3F : 0x1.1p0F);
      expect_reference_values(q, Dense(dice, DType::bfloat16, q.shape(), true), context());
    }
  }
}

}  // namespace
}  // namespace nibblas::test
