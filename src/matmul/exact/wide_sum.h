#pragma once

#include <cstdint>

namespace nibblas {

/// The exact sum of up to 2^60 terms of the form int32 x 2^shift, for shifts from 0 to 511.
class WideSum {
 public:
  void add(int32_t value, int shift) {
    limbs_[shift / 32] += static_cast<int64_t>(value) * (int64_t{1} << shift % 32);
  }

  /// The sum times 2^exponent, rounded once, to nearest with ties to even. Zero is +0.
  float to_float(int exponent) const;

 private:
  static constexpr int kLimbs = 16;

  // Limb i counts units of 2^(32 i). They are four times that wide, so add() never carries.
  __extension__ __int128 limbs_[kLimbs] = {};
};

}  // namespace nibblas
