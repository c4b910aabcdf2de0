// How a block's largest magnitude becomes its scale, and what a stored scale means. These are
// written without branches, so that a loop over blocks vectorizes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "formats/minifloat.h"

namespace nibblas {

NIBBLAS_HOST_DEVICE constexpr uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
NIBBLAS_HOST_DEVICE constexpr float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

/// GCC turns a chain of ?: into jumps, and then does not vectorize.
NIBBLAS_HOST_DEVICE constexpr uint32_t select(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -static_cast<uint32_t>(condition));
}

NIBBLAS_HOST_DEVICE constexpr float decode_e8m0(uint32_t byte) {
  return float_of(byte == kE8M0NaN ? kFloat32NaN : std::max(byte << 23, 1U << 22));
}

NIBBLAS_HOST_DEVICE constexpr float decode_e4m3(uint32_t byte) {
  const uint32_t magnitude = bits_of(Minifloat(kE4M3).decode_magnitude(byte & 0x7F));
  return float_of((byte & 0x7F) > kE4M3.largest_code ? kFloat32NaN
                                                     : magnitude | (byte & 0x80) << 24);
}

/// Every rule reads the exponent field of (largest / divisor), after an addend that carries into
/// it from the significand at which the rule rounds up.
struct MxScaleRule {
  float divisor = 1;
  uint32_t addend = 0;
  int element_exponent = 0;      ///< Taken off the field.
  uint32_t zero_up_to = 0;       ///< Quotients with at most these bits get byte 0.
  float zero_factor = 0x1p127F;  ///< What multiplies the elements under byte 0.

  NIBBLAS_HOST_DEVICE constexpr uint32_t scale(float largest) const {
    const uint32_t quotient = bits_of(largest / divisor);
    const int byte = static_cast<int>((quotient + addend) >> 23) - element_exponent;
    return quotient <= zero_up_to ? 0 : std::min(std::max(byte, 0), 254);
  }

  NIBBLAS_HOST_DEVICE constexpr float factor(uint32_t scale) const {
    return float_of(scale == 0 ? bits_of(zero_factor) : bits_of(decode_e8m0(254 - scale)));
  }
};

/// Producers differ in the order of the float32 operations, which changes the last bit:
/// scale = E4M3(largest * multiplier / divisor / (global_multiplier * global)).
struct Nvfp4ScaleRule {
  float multiplier = 1;
  float divisor = 1;
  float global_multiplier = 1;
  uint32_t lowest = 0;  ///< The smallest code.
  uint32_t zero = 0;    ///< The code of a zero block.
  /// Ties go up, subnormals never round to a normal, and all of the top binade becomes 448.
  bool rounds_like_ggml = false;

  NIBBLAS_HOST_DEVICE constexpr uint32_t scale(float largest, float global) const {
    const uint32_t wanted = bits_of(largest * multiplier / divisor / (global_multiplier * global));
    const uint32_t capped = std::min(wanted, bits_of(448.0F));
    const uint32_t ggml = rounds_like_ggml ? 1 : 0;
    const uint32_t code = Minifloat(kE4M3).encode_magnitude(float_of(capped | ggml));
    const uint32_t subnormal_cap = select(capped < bits_of(0x1p-6F), 7, 0x7E);
    const uint32_t ggml_code = select(code >= 0x78, 0x7E, std::min(code, subnormal_cap));
    return select(wanted == 0, zero, std::max(select(rounds_like_ggml, ggml_code, code), lowest));
  }

  // Both stay finite and non-zero for any scale but 0, which turns every element into zero.
  NIBBLAS_HOST_DEVICE static constexpr float element_divisor(uint32_t scale, float global) {
    const uint32_t product = bits_of(Minifloat(kE4M3).decode_magnitude(scale) * global);
    return float_of(scale == 0 ? kFloat32Infinity : std::max(product, 1U));
  }
  NIBBLAS_HOST_DEVICE static constexpr float element_factor(uint32_t scale, float global) {
    const uint32_t reciprocal = bits_of(1 / global / Minifloat(kE4M3).decode_magnitude(scale));
    return float_of(scale == 0 ? 0 : std::min(reciprocal, kFloat32Infinity - 1));
  }
};

/// 6 x 448: the largest element under the largest scale.
inline constexpr float kNvfp4Range = 2688;

NIBBLAS_HOST_DEVICE constexpr float nvfp4_global_scale(float largest) {
  return largest == 0 ? 1
                      : std::max(largest / kNvfp4Range, std::numeric_limits<float>::denorm_min());
}

/// Rounds a non-negative float to `kept` mantissa bits, ties to even.
NIBBLAS_HOST_DEVICE constexpr float round_mantissa(float x, int kept) {
  const int dropped = 23 - kept;
  const uint32_t bits = bits_of(x);
  return float_of((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped);
}

/// x times a bfloat16, both non-negative, rounded to odd: rounding that again to fewer bits, or
/// comparing it with a short number, gives what the exact product would.
NIBBLAS_HOST_DEVICE constexpr float multiply_to_odd(float x, float factor) {
  const float head = float_of(bits_of(x) & ~0xFFU);
  const float high = head * factor;
  const float low = (x - head) * factor;
  const float product = high + low;
  const float error = (high - product) + low;
  const uint32_t truncated = bits_of(product) - (error < 0 ? 1 : 0);
  return float_of(std::min(truncated | (error != 0 ? 1 : 0), uint32_t{kFloat32Infinity}));
}

/// A HiF4 scale word is an E6M2 byte, then a doubling bit for each 8 elements, then one for each 4.
namespace hif4 {

inline constexpr int kGroups = 16;  ///< Of 4 elements.
inline constexpr uint32_t kNaN = 0xFF;
inline constexpr uint32_t kRebias = (127 - 48) << 2;

NIBBLAS_HOST_DEVICE constexpr float base_scale(uint32_t word) {
  const uint32_t byte = word & 0xFF;
  return float_of(byte == kNaN ? kFloat32NaN : (byte + kRebias) << 21);
}

NIBBLAS_HOST_DEVICE constexpr uint32_t base_byte(float largest) {
  const uint32_t seventh = bits_of(round_mantissa(multiply_to_odd(largest, 0.142578125F), 7));
  const uint32_t clamped = std::min(std::max(seventh, bits_of(0x1p-48F)), bits_of(49152.0F));
  return (bits_of(round_mantissa(float_of(clamped), 2)) >> 21) - kRebias;
}

NIBBLAS_HOST_DEVICE constexpr float reciprocal(uint32_t word) {
  return round_mantissa(1 / base_scale(word), 7);
}

/// What to add to a float's bits to apply a group's doublings.
NIBBLAS_HOST_DEVICE constexpr uint32_t doublings(uint32_t word, int group) {
  return ((word >> (8 + group / 2) & 1) + (word >> (16 + group) & 1)) << 23;
}

}  // namespace hif4
}  // namespace nibblas
