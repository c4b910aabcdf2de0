#include <cmath>

#include "aclnn/support.h"
#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v2.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v3.h"
#include "support/random.h"

namespace nibblas::test {
namespace {

struct Quantize {
  Data x;
  aclDataType dtype = ACL_FLOAT8_E4M3FN;
  int64_t axis = 1;
  int64_t block = 32;
  int64_t alg = 0;
  double type_max = 0;
  double low_bound = 0;
  std::string mode = "rint";

  Shape scale_shape() const {
    Shape shape = x.shape;
    if (axis < std::ssize(shape) && block > 0)
      shape[axis] = (shape[axis] + 2 * block - 1) / (2 * block);
    shape.push_back(2);
    return shape;
  }
  aclnnStatus into(aclTensor* y, aclTensor* scales) const {
    std::string text = mode;
    return RUN(DynamicMxQuantV3, x, axis, text.data(), dtype, block, alg, type_max, low_bound, y,
               scales);
  }
  aclnnStatus status() const {
    return into(Data(dtype, x.shape), Data(ACL_FLOAT8_E8M0, scale_shape()));
  }

  int largest_code() const {
    return dtype == ACL_FLOAT8_E4M3FN ? 0x7E : dtype == ACL_FLOAT8_E5M2 ? 0x7B : 7;
  }

  int scale_byte(double amax) const {
    const double largest = decode(dtype, largest_code());
    if (amax == 0) return 0;
    if (alg == 0) return 127 + std::ilogb(amax) - std::ilogb(largest);
    const double ratio = std::max(amax, low_bound) / (type_max != 0 ? type_max : largest);
    return 127 + static_cast<int>(std::ceil(std::log2(ratio)));
  }

  double rounded(double value) const {
    const double magnitude = std::abs(value);
    int below = 0;
    while (below < largest_code() && decode(dtype, below + 1) <= magnitude) ++below;
    const double low = decode(dtype, below);
    const double high = decode(dtype, std::min(below + 1, largest_code()));
    const bool tie = magnitude - low == high - magnitude;
    const bool up = mode == "floor" ? value < 0 && magnitude > low
                    : tie           ? mode == "round" || below % 2 == 1
                                    : magnitude - low > high - magnitude;
    return std::copysign(up ? high : low, value);
  }

  /// Counts the scales and elements that differ from the published steps.
  int mismatches(const Data& y, const Data& scales) const {
    int count = 0;
    for_each_index(scales.shape, [&](const Shape& at) {
      Shape i(at.begin(), at.end() - 1);
      const int64_t begin = (2 * at[axis] + at.back()) * block;
      const int64_t end = std::min(begin + block, x.shape[axis]);
      double amax = 0;
      for (i[axis] = begin; i[axis] < end; ++i[axis]) amax = std::max(amax, std::abs(x.value(i)));
      const int byte = scale_byte(amax);
      count += static_cast<int>(scales.bits(at)) != byte;
      for (i[axis] = begin; i[axis] < end; ++i[axis]) {
        count += y.value(i) != rounded(std::ldexp(x.value(i), 127 - byte));
      }
    });
    return count;
  }
};

/// bfloat16 values whose blocks have varied maxima, and which start with zeros.
Data varied(const Shape& shape, Dice& dice) {
  Data x(ACL_BF16, shape);
  for_each_index(shape, [&](const Shape& i) {
    const int exponent = dice.between(0, 40) == 0 ? dice.between(127, 135) : dice.between(120, 126);
    const bool zero = i[0] == 0 && i[1] < 64 && i.back() < 64;
    x.set_bits(i, zero ? 0 : exponent << 7 | (dice.bits() & 0x807F));
  });
  return x;
}

TEST(AclnnDynamicMxQuant, GivesThePublishedExample) {
  const Data x = Data::of(ACL_BF16, {1, 4}, {0, 16640, 17024, 17408});
  for (int version = 1; version <= 3; ++version) {
    const Data y(ACL_FLOAT8_E4M3FN, {1, 4});
    const Data scales(ACL_FLOAT8_E8M0, {1, 1, 2});
    EXPECT_OK(version == 1   ? RUN(DynamicMxQuant, x, -1, nullptr, 36, 32, 0, y, scales)
              : version == 2 ? RUN(DynamicMxQuantV2, x, -1, nullptr, 36, 32, 0, 0, y, scales)
                             : RUN(DynamicMxQuantV3, x, -1, nullptr, 36, 32, 1, 0, 0.5, y, scales));
    EXPECT_EQ(y.bytes(), (std::vector<uint8_t>{0, 72, 96, 120}));
    EXPECT_EQ(scales.bytes(), (std::vector<uint8_t>{128, 0}));
  }
}

TEST(AclnnDynamicMxQuant, FollowsThePublishedStepsInEveryMode) {
  Dice dice(2);
  for (int round = 0; round < 120; ++round) {
    const int axis = dice.between(0, 2);
    Shape shape{dice.between(1, 3), dice.between(1, 3), 2};
    shape[axis] = dice.among({2, 16, 32, 34, 66, 200});
    const Data x = varied(shape, dice);
    Quantize call{dice.coin() ? x : x.padded(3),
                  static_cast<aclDataType>(dice.among({35, 36, 40, 41})), axis};
    if (call.dtype <= ACL_FLOAT8_E4M3FN) {
      call.alg = dice.between(0, 1);
      if (call.alg == 1) call.low_bound = dice.among({0.0, 0.7, 57.0, 1e6});
    } else {
      call.mode = dice.among({"rint", "round", "floor"});
      if (call.dtype == ACL_FLOAT4_E2M1 && dice.coin()) call.alg = 2;
      if (call.alg == 2) call.type_max = dice.among({0, 6, 7, 9});
    }
    if (call.alg != 2) call.block = dice.among({32, 32, 64, 96, 1024});
    const Data y = Data(call.dtype, shape).padded();
    const Data scales = Data(ACL_FLOAT8_E8M0, call.scale_shape()).padded(dice.among({1, 1, 2}));
    EXPECT_OK(call.into(y, scales));
    EXPECT_EQ(call.mismatches(y, scales), 0) << "round " << round;
  }
}

TEST(AclnnDynamicMxQuant, TakesLongBlocksOfALargeTensor) {
  Dice dice(3);
  const Quantize call{varied({2, 140'000}, dice), ACL_FLOAT4_E2M1, 1, 96};
  const Data y(call.dtype, call.x.shape);
  const Data scales(ACL_FLOAT8_E8M0, call.scale_shape());
  EXPECT_OK(call.into(y, scales));
  EXPECT_EQ(call.mismatches(y, scales), 0);
}

TEST(AclnnDynamicMxQuant, MarksAWholeLongBlockForOneNaN) {
  Quantize call{Data::of(ACL_BF16, {1, 128}, {0x3F80}), ACL_FLOAT4_E2M1, 1, 64};
  call.x.set_bits({0, 63}, 0xFFC0);
  const Data scales(ACL_FLOAT8_E8M0, {1, 1, 2});
  EXPECT_OK(call.into(Data(call.dtype, call.x.shape), scales));
  EXPECT_EQ(scales.bytes(), (std::vector<uint8_t>{255, 125}));
}

TEST(AclnnDynamicMxQuant, Refuses) {
  const Data x(ACL_FLOAT16, {2, 64});
  const Data y(ACL_FLOAT8_E4M3FN, x.shape);
  const Data scales(ACL_FLOAT8_E8M0, {2, 1, 2});
  const auto status = [](const Quantize& call) { return call.status(); };
  EXPECT_OK(status({Data(ACL_FLOAT16, {0, 64})}));
  EXPECT_NULL_POINTER(Quantize{x}.into(y, nullptr), "mxscaleOut");
  EXPECT_INVALID(Quantize{x}.into(y, Data(ACL_FLOAT8_E8M0, {2, 2})), "must have shape [2, 1, 2]");
  EXPECT_INVALID(Quantize{x}.into(y, Data(ACL_UINT8, {2, 1, 2})), "must be e8m0");
  EXPECT_INVALID(Quantize{x}.into(Data(ACL_FLOAT8_E5M2, x.shape), scales), "must be e4m3");
  EXPECT_INVALID(Quantize{x}.into(Data(y.dtype, {2, 32}), scales), "must have shape [2, 64]");
  EXPECT_INVALID(status({y}), "x is e4m3");
  EXPECT_INVALID(status({x, ACL_HIFLOAT8}), "yOut is hif8");
  EXPECT_INVALID(status({Data(ACL_BF16, Shape(8, 1))}), "from 1 to 7");
  EXPECT_INVALID(status({Data(ACL_BF16, {2, 33}), ACL_FLOAT4_E2M1, 0}), "even");
  EXPECT_INVALID(status({.x = x, .axis = 2}), "out of range");
  for (const int block : {0, 16, 48, 1056})
    EXPECT_INVALID(status({.x = x, .block = block}), "blocksize");
  EXPECT_OK(status({Data(ACL_FLOAT, {2, 32})}));
  EXPECT_INVALID(status({Data(ACL_FLOAT, {2, 31})}), "at least 32 long");
  EXPECT_INVALID(status({.x = Data(ACL_FLOAT, x.shape), .block = 64}), "blocksize must be 32");
  EXPECT_INVALID(status({x, ACL_FLOAT4_E2M1, 1, 64, 2}), "blocksize must be 32");
  EXPECT_INVALID(status({x, ACL_FLOAT4_E2M1, 1, 32, 1}), "scale_alg 1 does not apply");
  EXPECT_INVALID(status({.x = x, .alg = 2}), "scale_alg 2 does not apply");
  EXPECT_INVALID(status({.x = x, .alg = int64_t{1} << 32}), "scaleAlg must be");
  EXPECT_INVALID(status({.x = x, .type_max = 5}), "dstTypeMax");
  EXPECT_INVALID(status({.x = x, .low_bound = 1}), "needs scaleAlg 1");
  for (const double bound : {-1.0, 1e300, std::nan("")}) {
    EXPECT_INVALID(status({.x = x, .alg = 1, .low_bound = bound}), "maxLowBound");
  }
  EXPECT_INVALID(status({.x = x, .mode = "floor"}), "does not apply");
  EXPECT_INVALID(status({.x = x, .mode = "even"}), "roundModeOptional");
  const OnChip chip("ascend910b");
  EXPECT_STATUS(status({x}), 361001, "does not have this operator");
}

}  // namespace
}  // namespace nibblas::test
