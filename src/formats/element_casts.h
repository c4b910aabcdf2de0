// One float32 to one code, with no scale. Special values go where ml_dtypes sends them, or, for
// the types that only Ascend has, en_dtypes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "formats/minifloat.h"
#include "formats/scale_rules.h"
#include "nibblas/dtype.h"

namespace nibblas {

struct MinifloatCast {
  Minifloat type;
  uint32_t overflow;  ///< The magnitude that values past the largest get.
  uint32_t nan;       ///< The code of a positive NaN. A negative one flips its sign bit.

  constexpr uint32_t operator()(float x) const {
    const uint32_t magnitude = bits_of(x) & kFloat32Magnitude;
    const uint32_t rounded = type.encode_magnitude(float_of(std::min(magnitude, bits_of(0x1p20F))));
    const uint32_t code = magnitude > kFloat32Infinity ? nan : std::min(rounded, overflow);
    return code ^ (bits_of(x) >> 31) * type.sign_bit();
  }
};

/// Null if the type is not one.
constexpr const Minifloat* minifloat_of(DType dtype) {
  switch (dtype) {
    case DType::e2m1: return &kE2M1;
    case DType::e1m2:
    case DType::hif4: return &kE1M2;
    case DType::e2m3: return &kE2M3;
    case DType::e3m2: return &kE3M2;
    case DType::e4m3: return &kE4M3;
    case DType::e5m2: return &kE5M2;
    default: return nullptr;
  }
}

constexpr MinifloatCast minifloat_cast(DType dtype, bool saturate) {
  const Minifloat& type = *minifloat_of(dtype);
  const uint32_t overflow = type.largest_code + (saturate ? 0 : 1);
  if (dtype == DType::e4m3) return {type, overflow, 0x7F};
  if (dtype == DType::e5m2) return {type, overflow, 0x7E};
  return {type, type.largest_code,
          dtype == DType::e1m2 ? 0 : type.sign_bit()};  // NaN becomes a zero
}

/// To the nearest power of two, ties up. Zero and negative values have no code, and become NaN.
constexpr uint32_t cast_to_e8m0(float x, bool saturate) {
  const uint32_t bits = bits_of(x);
  const uint32_t byte = bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
  return bits == 0 || bits > kFloat32Infinity ? kE8M0NaN : std::min(byte, saturate ? 254U : 255U);
}

/// HiFloat8 tapers: a prefix says how many bits the exponent's magnitude has after its leading
/// one. Then come the exponent's sign, those bits, and the mantissa.
namespace hif8 {

inline constexpr uint32_t kNaN = 0x80;
inline constexpr uint32_t kInfinity = 0x6F;

struct Binade {
  uint32_t first_code;
  int mantissa_bits;
};

/// For exponents from -22 to 15. Those below -15 hold a single value each.
constexpr Binade binade(int exponent) {
  const auto size = static_cast<uint32_t>(std::max(exponent, -exponent));
  const uint32_t extra = (size >= 2 ? 1 : 0) + (size >= 4 ? 1 : 0) + (size >= 8 ? 1 : 0);
  const uint32_t mantissa_bits = std::min(3U, 4 - extra);
  const uint32_t prefix = std::max(0x10U, 0x20 * extra);
  const uint32_t field = size - (static_cast<uint32_t>(exponent > 0) << extra);
  const uint32_t first = select(exponent == 0, 0x08, prefix | field << mantissa_bits);
  return {select(exponent < -15, exponent + 23, first),
          static_cast<int>(select(exponent < -15, 0, mantissa_bits))};
}

/// To nearest, ties away from zero. It has no branches, so that a loop of it vectorizes.
constexpr uint32_t encode(float x, bool saturate) {
  const uint32_t magnitude = bits_of(x) & kFloat32Magnitude;
  const uint32_t bits = std::min(std::max(magnitude, bits_of(0x1p-22F)), bits_of(40960.0F));
  const auto exponent_of = [](uint32_t value) { return static_cast<int>(value >> 23) - 127; };
  const uint32_t rounded = bits + (0x400000 >> binade(exponent_of(bits)).mantissa_bits);
  const Binade result = binade(exponent_of(rounded));
  // A carry into the next binade leaves less than the half step that was added.
  const uint32_t mantissa = select(exponent_of(rounded) == exponent_of(bits),
                                   (rounded & 0x7FFFFF) >> (23 - result.mantissa_bits), 0);
  const uint32_t code = result.first_code | mantissa;
  const uint32_t held = select(code == kInfinity, saturate ? kInfinity - 1 : kInfinity, code);
  const uint32_t number = select(magnitude < bits_of(0x1p-23F), 0, held | bits_of(x) >> 31 << 7);
  return select(magnitude > kFloat32Infinity, saturate ? 0 : kNaN, number);
}

constexpr double decode(uint32_t code) {
  if (code == kNaN) return std::numeric_limits<double>::quiet_NaN();
  const double sign = code > kNaN ? -1 : 1;
  if ((code & 0x7F) == kInfinity) return sign * std::numeric_limits<double>::infinity();
  for (int exponent = -22; exponent <= 15; ++exponent) {
    const auto [first_code, bits] = binade(exponent);
    const uint32_t mantissa = (code & 0x7F) - first_code;
    if (mantissa < 1U << bits)
      return sign * ((1U << bits) + mantissa) * power_of_two(exponent - bits);
  }
  return 0;
}

}  // namespace hif8
}  // namespace nibblas
