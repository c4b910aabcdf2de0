// Binary floating-point types narrower than float32: a sign bit, an exponent field and a mantissa,
// with subnormals.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/host_device.h"

namespace nibblas {

/// 2^exponent, for exponents of normal doubles.
NIBBLAS_HOST_DEVICE constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

struct Minifloat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  uint32_t largest_code;      ///< Magnitudes above it are NaN, apart from infinity.
  bool has_infinity = false;  ///< If so, it is largest_code + 1.

  NIBBLAS_HOST_DEVICE constexpr uint32_t sign_bit() const {
    return 1U << (exponent_bits + mantissa_bits);
  }

  /// Every value is a whole multiple of 2^unit_exponent().
  constexpr int unit_exponent() const { return 1 - bias - mantissa_bits; }

  constexpr double decode(uint32_t code) const {
    const uint32_t magnitude = code & (sign_bit() - 1);
    const double sign = (code & sign_bit()) != 0 ? -1 : 1;
    if (magnitude > largest_code) {
      return has_infinity && magnitude == largest_code + 1
                 ? sign * std::numeric_limits<double>::infinity()
                 : std::numeric_limits<double>::quiet_NaN();
    }
    const int field = static_cast<int>(magnitude >> mantissa_bits);
    const int steps = field > 0 ? field - 1 : 0;
    return sign * (magnitude - (steps << mantissa_bits)) * power_of_two(unit_exponent() + steps);
  }

  constexpr double largest() const { return decode(largest_code); }

  /// The exponent of the largest value.
  constexpr int largest_exponent() const {
    return static_cast<int>(largest_code >> mantissa_bits) - bias;
  }

  /// The code of a magnitude below 2^100, to nearest with ties to even, counting on past
  /// largest_code. Adding a float whose last place is the code's makes the hardware round.
  NIBBLAS_HOST_DEVICE constexpr uint32_t encode_magnitude(float magnitude) const {
    const auto lowest = static_cast<uint32_t>(128 - bias);
    const uint32_t exponent = std::max(std::bit_cast<uint32_t>(magnitude) >> 23, lowest);
    const uint32_t magic = (exponent + 23 - mantissa_bits) << 23;
    const auto sum = std::bit_cast<uint32_t>(magnitude + std::bit_cast<float>(magic));
    return sum - magic + ((exponent - lowest) << mantissa_bits);
  }

  /// The value of a finite code without its sign. Read as if normal, a subnormal comes out as v,
  /// and its value is 2v less the smallest normal; for a normal, that would exceed v.
  NIBBLAS_HOST_DEVICE constexpr float decode_magnitude(uint32_t code) const {
    const uint32_t as_normal =
        (code << (23 - mantissa_bits)) + (static_cast<uint32_t>(127 - bias) << 23);
    const auto smallest_normal = std::bit_cast<float>(static_cast<uint32_t>(128 - bias) << 23);
    const float as_subnormal = 2 * std::bit_cast<float>(as_normal) - smallest_normal;
    return std::bit_cast<float>(std::min(as_normal, std::bit_cast<uint32_t>(as_subnormal)));
  }
};

inline constexpr Minifloat kE2M1{2, 1, 1, 0x7};
inline constexpr Minifloat kE1M2{1, 2, 1, 0x7};
inline constexpr Minifloat kE2M3{2, 3, 1, 0x1F};
inline constexpr Minifloat kE3M2{3, 2, 3, 0x1F};
inline constexpr Minifloat kE4M3{4, 3, 7, 0x7E};
inline constexpr Minifloat kE5M2{5, 2, 15, 0x7B, true};
/// MXINT8's magnitudes, 0 to 127/64. Its codes are these in two's complement.
inline constexpr Minifloat kE1M6{1, 6, 1, 0x7F};
inline constexpr Minifloat kFloat16{5, 10, 15, 0x7BFF, true};

inline constexpr uint32_t kFloat32NaN = 0x7FC00000;
inline constexpr uint32_t kFloat32Infinity = 0x7F800000;
inline constexpr uint32_t kFloat32Magnitude = 0x7FFFFFFF;

/// E8M0 byte c means 2^(c - kE8M0Bias).
inline constexpr int kE8M0Bias = 127;
inline constexpr uint8_t kE8M0NaN = 255;

}  // namespace nibblas
