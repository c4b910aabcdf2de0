#pragma once

#include <bit>
#include <cstdint>

#include "formats/minifloat.h"

namespace nibblas {

/// The exact sum of up to 2^42 terms of the form integer x 2^shift, for integers of up to 53
/// bits and shifts from 0 to 607.
class WideSum {
 public:
  /// What to_float() takes for sums of doubles.
  static constexpr int kDoubleExponent = -298 - 52;

  NIBBLAS_HOST_DEVICE void add(int64_t value, int shift) {
    limbs_[shift / 32] += static_cast<Limb>(value) * (int64_t{1} << shift % 32);
  }

  /// Zero, or a magnitude from 2^-298 to 2^300: any product of two operands' values.
  NIBBLAS_HOST_DEVICE void add(double term) {
    if (term == 0) return;
    const auto bits = std::bit_cast<int64_t>(term);
    const int64_t significand = (bits & ((int64_t{1} << 52) - 1)) | int64_t{1} << 52;
    add(bits < 0 ? -significand : significand,
        static_cast<int>(bits >> 52 & 0x7FF) - 1075 - kDoubleExponent);
  }

  /// The sum times 2^exponent, rounded once, to nearest with ties to even. Zero is +0.
  NIBBLAS_HOST_DEVICE float to_float(int exponent) const;

 private:
  using Limb = __int128_t;
  static constexpr int kLimbs = 19;

  // Limb i counts units of 2^(32 i). They are four times that wide, so add() never carries.
  Limb limbs_[kLimbs] = {};
};

NIBBLAS_HOST_DEVICE inline float WideSum::to_float(int exponent) const {
  constexpr int kDigits = kLimbs + 4;
  uint32_t digits[kDigits];
  const auto carry_through = [&](int sign) {
    Limb carry = 0;
    NIBBLAS_ROLLED
    for (int i = 0; i < kDigits; ++i, carry >>= 32) {
      if (i < kLimbs) carry += sign * limbs_[i];
      digits[i] = static_cast<uint32_t>(carry);
    }
    return carry >= 0;
  };
  const bool negative = !carry_through(1);
  if (negative) carry_through(-1);

  int top = kDigits - 1;
  while (top > 1 && digits[top] == 0) --top;
  const uint64_t leading = uint64_t{digits[top]} << 32 | digits[top - 1];

  // Keep at most 53 bits, the last of them set if any were dropped. Rounding that to 24 bits, or
  // fewer for a subnormal, is the same as rounding the whole.
  const int dropped = leading >> 53 != 0 ? 11 : 0;
  bool inexact = (leading & ((uint64_t{1} << dropped) - 1)) != 0;
  for (int i = 0; i < top - 1; ++i) inexact |= digits[i] != 0;
  const auto kept = static_cast<double>(leading >> dropped | static_cast<uint64_t>(inexact));
  const double magnitude = kept * power_of_two(32 * (top - 1) + dropped + exponent);
  return static_cast<float>(negative ? -magnitude : magnitude);
}

}  // namespace nibblas
