#include "support/reference.h"

#include <mpfr.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace reference {
namespace {

uint32_t narrow_bits(float x, int exponent_bits, int mantissa_bits) {
  const uint32_t infinity = ((1U << exponent_bits) - 1) << mantissa_bits;
  if (std::isnan(x)) return infinity | 1U << (mantissa_bits - 1);
  const uint32_t sign = std::signbit(x) ? 1U << (exponent_bits + mantissa_bits) : 0;
  if (std::isinf(x)) return sign | infinity;

  const int lowest = 2 - (1 << (exponent_bits - 1));
  const int exponent = x == 0 ? lowest : std::max(std::ilogb(x), lowest);
  const double steps = std::nearbyint(std::ldexp(std::abs(double{x}), mantissa_bits - exponent));
  const uint32_t bits = ((exponent - lowest) << mantissa_bits) + static_cast<uint32_t>(steps);
  return sign | std::min(bits, infinity);
}

}  // namespace

double value(Element element, uint8_t code) {
  static constexpr double kE2M1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  static constexpr double kE1M2[] = {0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75};
  const double magnitude = (element == Element::e2m1 ? kE2M1 : kE1M2)[code & 7];
  return code >= 8 ? -magnitude : magnitude;
}

float dot(const Matrix& a, int64_t a_row, const Matrix& b, int64_t b_row) {
  double a_values[16];
  double b_values[16];
  for (uint8_t code = 0; code < 16; ++code) {
    a_values[code] = value(a.element, code);
    b_values[code] = value(b.element, code);
  }
  MPFR_DECL_INIT(sum, 640);  // terms span 508 + 13 bits
  MPFR_DECL_INIT(term, 53);
  mpfr_set_zero(sum, 1);
  for (int64_t block = 0; block < a.blocks; ++block) {
    const int a_scale = a.scale(a_row, block);
    const int b_scale = b.scale(b_row, block);
    if (a_scale == 255 || b_scale == 255) return std::numeric_limits<float>::quiet_NaN();
    double inner = 0;
    for (int64_t k = 32 * block; k < std::min(a.depth, 32 * block + 32); ++k) {
      inner += a_values[a.code(a_row, k)] * b_values[b.code(b_row, k)];
    }
    mpfr_set_d(term, inner, MPFR_RNDN);
    mpfr_mul_2si(term, term, a_scale + b_scale - 254, MPFR_RNDN);
    mpfr_add(sum, sum, term, MPFR_RNDN);
  }
  return mpfr_get_flt(sum, MPFR_RNDN);
}

float dot(const double* a, const double* b, int64_t length) {
  MPFR_DECL_INIT(sum, 704);  // products span 2^-298 to 2^286
  mpfr_set_zero(sum, 1);
  for (int64_t k = 0; k < length; ++k) mpfr_add_d(sum, sum, a[k] * b[k], MPFR_RNDN);
  return mpfr_get_flt(sum, MPFR_RNDN);
}

std::vector<float> product(const Matrix& a, const Matrix& b) {
  std::vector<float> result;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < b.rows; ++j) result.push_back(dot(a, i, b, j));
  }
  return result;
}

uint32_t float32_bits(float x) { return std::isnan(x) ? 0x7FC00000 : std::bit_cast<uint32_t>(x); }
uint32_t bfloat16_bits(float x) { return narrow_bits(x, 8, 7); }
uint32_t float16_bits(float x) { return narrow_bits(x, 5, 10); }

}  // namespace reference
