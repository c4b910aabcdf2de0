// Which method is exact for a micro-tile over one K panel.
//
// An element is an integer of at most 12 times a power of two. Within a K panel each row counts in
// units of its smallest block's scale, and a block's shift is how far above that it lies. Zero
// blocks do not count. The span of a row is its largest shift.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "formats/minifloat.h"
#include "matmul/geometry.h"

namespace nibblas {

enum class Tier : uint8_t {
  folded,   ///< The shifts are inside the int8 values: a plain int8 product.
  shifted,  ///< Blocks whose shifts do not fit there are shifted as dot products, in int32.
  wide,     ///< Each block's dot product is added in float64, with a bound on the error.
};

constexpr std::string_view name(Tier tier) {
  return tier == Tier::folded ? "folded" : tier == Tier::shifted ? "shifted" : "wide";
}

/// A code's value in units of the type's smallest value.
constexpr int integer_value(const Minifloat& element, uint32_t code) {
  return static_cast<int>(element.decode(code) * power_of_two(-element.unit_exponent()));
}

constexpr int largest_integer(const Minifloat& element) {
  return integer_value(element, element.largest_code);
}

/// Each 4-bit code's integer value plus the largest, so that none is negative.
constexpr std::array<uint8_t, 16> raise_integers(const Minifloat& element) {
  std::array<uint8_t, 16> table{};
  for (uint32_t code = 0; code < 16; ++code) {
    table[code] = static_cast<uint8_t>(largest_integer(element) + integer_value(element, code));
  }
  return table;
}

inline const std::array<uint8_t, 16>& raised_integers(const Minifloat& element) {
  static constexpr std::array kTables{raise_integers(kE2M1), raise_integers(kE1M2)};
  return kTables[element.exponent_bits == kE2M1.exponent_bits ? 0 : 1];
}

/// The largest span at which shifted values still fit int8.
constexpr int foldable_span(int largest) {
  return 7 - static_cast<int>(std::bit_width(static_cast<unsigned>(largest)));
}
static_assert(int64_t{127} * 127 * kMaxTileDepth < int64_t{1} << 31, "folded sums fit int32");

/// The worst case among some rows.
struct RowBounds {
  bool folded = true;
  int span = 0;            ///< Within this K panel.
  int running_span = 0;    ///< Over this K panel and all before it.
  float norm_squared = 0;  ///< At least the sum of the squared integers in this K panel.

  constexpr RowBounds merged(const RowBounds& other) const {
    return {folded && other.folded, std::max(span, other.span),
            std::max(running_span, other.running_span), std::max(norm_squared, other.norm_squared)};
  }
};

/// Whether every partial sum so far, of at most `depth` products below 2^8, fits float64.
constexpr bool fits_float64(const RowBounds& a, const RowBounds& b, int64_t depth) {
  const auto depth_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(depth)));
  return a.running_span + b.running_span + 8 + depth_bits <= 53;
}

constexpr Tier choose_tier(const RowBounds& a, const RowBounds& b, int64_t depth, bool paired) {
  // Once a sum may be rounded, every later addition must go into its error bound.
  if (!fits_float64(a, b, depth)) return Tier::wide;
  if (a.folded && b.folded) return Tier::folded;
  // A paired kernel multiplies by 2^(both shifts) as an int16.
  if (paired && a.span + b.span > 14) return Tier::wide;
  // Cauchy-Schwarz, with a margin for the rounding of the norms.
  const double bound_squared = static_cast<double>(a.norm_squared) * b.norm_squared;
  return bound_squared < 0.999 * 0x1p62 ? Tier::shifted : Tier::wide;
}

}  // namespace nibblas
