#include "matmul/exact/wide_sum.h"

#include <algorithm>
#include <bit>

#include "formats/minifloat.h"

namespace nibblas {

float WideSum::to_float(int exponent) const {
  constexpr int kDigits = kLimbs + 4;
  uint32_t digits[kDigits];
  const auto carry_through = [&](int sign) {
    Limb carry = 0;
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
  const int dropped = std::max(static_cast<int>(std::bit_width(leading)) - 53, 0);
  const bool inexact = (leading & ((uint64_t{1} << dropped) - 1)) != 0 ||
                       std::any_of(digits, digits + top - 1, [](uint32_t d) { return d != 0; });
  const auto kept = static_cast<double>(leading >> dropped | static_cast<uint64_t>(inexact));
  const double magnitude = kept * power_of_two(32 * (top - 1) + dropped + exponent);
  return static_cast<float>(negative ? -magnitude : magnitude);
}

}  // namespace nibblas
