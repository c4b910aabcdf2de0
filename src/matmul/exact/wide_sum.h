#pragma once

#include <bit>
#include <cstdint>

namespace nibblas {

/// The exact sum of up to 2^42 terms of the form integer x 2^shift, for integers of up to 53
/// bits and shifts from 0 to 607.
class WideSum {
 public:
  /// What to_float() takes for sums of doubles.
  static constexpr int kDoubleExponent = -298 - 52;

  void add(int64_t value, int shift) {
    limbs_[shift / 32] += static_cast<Limb>(value) * (int64_t{1} << shift % 32);
  }

  /// Zero, or a magnitude from 2^-298 to 2^300: any product of two operands' values.
  void add(double term) {
    if (term == 0) return;
    const auto bits = std::bit_cast<int64_t>(term);
    const int64_t significand = (bits & ((int64_t{1} << 52) - 1)) | int64_t{1} << 52;
    add(bits < 0 ? -significand : significand,
        static_cast<int>(bits >> 52 & 0x7FF) - 1075 - kDoubleExponent);
  }

  /// The sum times 2^exponent, rounded once, to nearest with ties to even. Zero is +0.
  float to_float(int exponent) const;

 private:
  __extension__ using Limb = __int128;
  static constexpr int kLimbs = 19;

  // Limb i counts units of 2^(32 i). They are four times that wide, so add() never carries.
  Limb limbs_[kLimbs] = {};
};

}  // namespace nibblas
