// Rounding a bfloat16 to a 4-bit code, as lookups in tables of 16 bytes. Any scaling that keeps
// order can be built into a table, since all that matters is the last magnitude under each code.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "formats/minifloat.h"
#include "formats/scale_rules.h"

namespace nibblas {

/// For codes 0 to 6, the bits of the largest bfloat16 that does not round above it.
using CodeEnds = std::array<int, 7>;

/// To nearest, with ties to even.
constexpr CodeEnds code_ends(const Minifloat& type) {
  CodeEnds ends{};
  for (int code = 0; code < std::ssize(ends); ++code) {
    const auto middle = static_cast<float>(type.decode(code) + type.decode(code + 1)) / 2;
    ends[code] = static_cast<int>(bits_of(middle) >> 16) - code % 2;
  }
  return ends;
}

/// A magnitude's bits, less `origin`, are a binade and 7 bits of mantissa. Its code is the binade's
/// start, plus 1 for each of the binade's thresholds that the mantissa is above.
struct NibbleTable {
  /// A binade starts at `anchor`. If a code starts there too, it needs no threshold.
  constexpr explicit NibbleTable(const CodeEnds& ends, int anchor = 0)
      : origin(ends[0] - 128 - ((ends[0] - anchor) & 127)) {
    int used[16] = {};
    for (auto& row : thresholds) std::ranges::fill(row, 127);
    for (const int end : ends) {
      const int binade = (end - origin) / 128;
      const int mantissa = (end - origin) % 128;
      if (mantissa < 127) thresholds[used[binade]++][binade] = mantissa;
      for (int above = binade + 1; above < 16; ++above) ++starts[above];
    }
    threshold_count = std::ranges::max(used);
  }

  uint8_t starts[16] = {};
  uint8_t thresholds[3][16] = {};
  int threshold_count = 0;
  int origin;  ///< All of binade 0 has code 0.
};

// These anchors save one threshold in each.
inline constexpr NibbleTable kE2M1Table(code_ends(kE2M1), code_ends(kE2M1)[2] + 1);
inline constexpr NibbleTable kE1M2Table(code_ends(kE1M2), code_ends(kE1M2)[5] + 1);

/// The byte of hif4's base scale 1. Any other scale is a power of two times one of the four from
/// it.
inline constexpr uint32_t kHif4UnitByte = 48 << 2;

/// For the elements of a hif4 block, before they are multiplied by its reciprocal.
struct Hif4Table {
  constexpr Hif4Table(uint32_t mantissa, float threshold)
      : codes(unscaled(code_ends(kE1M2), mantissa)),
        undoubled(unscaled(static_cast<int>(bits_of(threshold) >> 16) - 1, mantissa)) {
    std::ranges::fill(undoubled_binade, (undoubled - codes.origin) / 128);
    std::ranges::fill(undoubled_mantissa, (undoubled - codes.origin) % 128);
  }

  NibbleTable codes;
  int undoubled;  ///< The largest magnitude that leaves a group of 8 undoubled.
  // Its two parts, in every byte.
  uint8_t undoubled_binade[16] = {};
  uint8_t undoubled_mantissa[16] = {};

 private:
  /// The largest bfloat16 whose product, rounded to bfloat16, is at most `end`.
  static constexpr int unscaled(int end, uint32_t mantissa) {
    const float reciprocal = hif4::reciprocal(kHif4UnitByte + mantissa);
    int bits = end;
    while (round_mantissa(float_of((bits + 1) << 16) * reciprocal, 7) <= float_of(end << 16))
      ++bits;
    return bits;
  }

  static constexpr CodeEnds unscaled(CodeEnds ends, uint32_t mantissa) {
    for (int& end : ends) end = unscaled(end, mantissa);
    return ends;
  }
};

/// One for each mantissa of the base scale.
using Hif4Tables = std::array<Hif4Table, 4>;

/// A group of 8 is doubled where a rounded product reaches `threshold`.
constexpr Hif4Tables hif4_tables(float threshold) {
  return {{{0, threshold}, {1, threshold}, {2, threshold}, {3, threshold}}};
}

/// For the elements of nvfp4 blocks before they are divided, by scale byte. A divisor moves
/// kE2M1Table's thresholds, but never out of their binades, so that four blocks' tables fit in 16
/// bytes.
struct Nvfp4Tables {
  /// Each binade's entry. 128 looks up zero, and no mantissa is below that.
  static constexpr uint8_t kEntries[16] = {128, 0, 128, 1, 2, 2, 128, 128};
  /// Each binade's code for mantissas that are not below its entry.
  static constexpr uint8_t kTopCodes[16] = {0, 1, 1, 2, 4, 6, 7, 7};

  /// Outside this range, quotients of bfloat16 can underflow or thresholds be subnormal.
  static constexpr bool serves(float global) { return global >= 0x1p-100F && global <= 0x1p7F; }

  /// It has no branches, so that it vectorizes.
  [[gnu::always_inline]] void set(float global) {
    for (uint32_t scale = 0; scale < kScales; ++scale) {
      const float divisor = kE4M3.decode_magnitude(scale) * global;
      const uint32_t origin = first_above<2>(divisor) - 4 * 128;
      const uint32_t step = -origin % 128;
      const auto entry = [=](uint32_t bits) { return (bits + step) % 128; };
      to_binade[scale] = step * 0x10001;
      entries[scale] = entry(first_above<0>(divisor)) | entry(first_above<1>(divisor)) << 8 |
                       entry(first_above<3>(divisor)) << 16 | (origin + step) / 128 << 24;
    }
  }

  static constexpr uint32_t kScales = 128;
  /// What to add to a magnitude so that its exponent is its binade plus a constant, twice over.
  uint32_t to_binade[kScales];
  /// Three mantissas at which a code starts, and then that constant.
  uint32_t entries[kScales];

 private:
  /// The bits of the least bfloat16 whose quotient rounds above kCode.
  template <int kCode>
  [[gnu::always_inline]] static uint32_t first_above(float divisor) {
    constexpr float kMiddle = float_of((code_ends(kE2M1)[kCode] + kCode % 2) << 16);
    const uint32_t nearest = (bits_of(kMiddle * divisor) + 0x8000) >> 16;
    const float quotient = float_of(nearest << 16) / divisor;
    return nearest + (bits_of(quotient) + kCode % 2 > bits_of(kMiddle) ? 0 : 1);
  }
};

}  // namespace nibblas
