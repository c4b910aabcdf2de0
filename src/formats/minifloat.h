// Binary floating-point types narrower than float32: a sign bit, an exponent field and a mantissa,
// with subnormals.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

namespace nibblas {

/// 2^exponent, for exponents of normal doubles.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

struct Minifloat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  uint32_t largest_code;      ///< Magnitudes above it are NaN, apart from infinity.
  bool has_infinity = false;  ///< If so, it is largest_code + 1.

  constexpr uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }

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
};

inline constexpr Minifloat kE2M1{2, 1, 1, 0x7};
inline constexpr Minifloat kE1M2{1, 2, 1, 0x7};
inline constexpr Minifloat kFloat16{5, 10, 15, 0x7BFF, true};
inline constexpr Minifloat kBFloat16{8, 7, 127, 0x7F7F, true};

inline constexpr uint32_t kFloat32NaN = 0x7FC00000;

/// E8M0 byte c means 2^(c - kE8M0Bias).
inline constexpr int kE8M0Bias = 127;
inline constexpr uint8_t kE8M0NaN = 255;

}  // namespace nibblas
