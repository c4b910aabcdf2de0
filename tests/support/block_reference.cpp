#include "support/block_reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reference {
namespace {

using nibblas::Format;
using nibblas::Rounding;
using nibblas::ScaleRule;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Grid {
  Grid(int exponent_bits, int mantissa_bits, int bias, double largest)
      : mantissa_bits(mantissa_bits), sign(1 << (exponent_bits + mantissa_bits)) {
    for (int code = 0; values.empty() || values.back() < largest; ++code) {
      const int field = code >> mantissa_bits;
      const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
      values.push_back(field == 0 ? std::ldexp(fraction, 1 - bias)
                                  : std::ldexp(1 + fraction, field - bias));
    }
  }

  uint8_t encode(double x, Rounding rounding) const {
    const double magnitude = std::min(std::abs(x), values.back());
    const auto below =
        static_cast<int>(std::ranges::upper_bound(values, magnitude) - values.begin() - 1);
    bool up = false;
    if (magnitude > values[below]) {
      const double middle = (values[below] + values[below + 1]) / 2;
      if (rounding == Rounding::even)
        up = magnitude > middle || (magnitude == middle && below % 2 == 1);
      if (rounding == Rounding::away) up = magnitude >= middle;
      if (rounding == Rounding::floor) up = x < 0;
    }
    return below + (up ? 1 : 0) + (std::signbit(x) ? sign : 0);
  }

  double decode(int code) const {
    const auto magnitude = static_cast<size_t>(code % sign);
    const bool infinite = mantissa_bits == 2 && magnitude == values.size();
    const double value = magnitude < values.size() ? values[magnitude] : infinite ? HUGE_VAL : kNaN;
    return (code & sign) != 0 ? -value : value;
  }

  int mantissa_bits;
  int sign;
  std::vector<double> values;
};

const Grid& grid_of(Format format) {
  static const Grid grids[] = {{2, 1, 1, 6},          {1, 2, 1, 1.75}, {2, 3, 1, 7.5},
                               {3, 2, 3, 28},         {4, 3, 7, 448},  {5, 2, 15, 57344},
                               {1, 6, 1, 127 / 64.0}, {2, 1, 1, 6},    {1, 2, 1, 1.75}};
  return grids[static_cast<int>(format)];
}

double largest_of(const std::vector<float>& values, size_t begin, size_t count) {
  double largest = 0;
  for (size_t i = begin; i < std::min(begin + count, values.size()); ++i)
    largest = std::max<double>(largest, std::abs(values[i]));
  return largest;
}

double round_to_bits(double x, int bits) {
  if (x == 0) return x;
  const int exponent = std::max(std::ilogb(x), -126) + 1 - bits;
  return std::ldexp(std::nearbyint(std::ldexp(x, -exponent)), exponent);
}

int mx_exponent(double largest, const Grid& grid, ScaleRule rule) {
  const double top = grid.values.back();
  if (rule == ScaleRule::rceil) largest = static_cast<float>(largest / top);
  if (largest == 0) return -127;
  int exponent = std::ilogb(largest);
  double significand = std::ldexp(largest, -exponent);
  if (rule == ScaleRule::rceil) return exponent + (significand > 1 ? 1 : 0);
  if (exponent < -126) {  // the other rules read the exponent field, as if it had a leading one
    exponent = -127;
    significand = 1 + std::ldexp(largest, 126);
  }
  if (rule == ScaleRule::ceil && significand > 1) ++exponent;
  if (rule == ScaleRule::even && significand >= 2 - std::ldexp(0.5, -grid.mantissa_bits))
    ++exponent;
  return exponent - std::ilogb(top);
}

Block quantize_mx(const std::vector<float>& values, Format format, ScaleRule rule,
                  Rounding rounding) {
  const int exponent = std::clamp(
      mx_exponent(largest_of(values, 0, values.size()), grid_of(format), rule), -127, 127);
  Block block{{}, static_cast<uint32_t>(exponent + 127)};
  for (const double value : values) {
    const uint8_t code = grid_of(format).encode(std::ldexp(value, -exponent), rounding);
    block.codes.push_back(format == Format::mxint8 && code >= 128 ? -(code - 128) : code);
  }
  return block;
}

Block quantize_nvfp4(const std::vector<float>& values, Rounding rounding, float global) {
  const Grid& e4m3 = grid_of(Format::mxfp8);
  const float wanted = static_cast<float>(largest_of(values, 0, 16)) / (6 * global);
  Block block{{}, e4m3.encode(wanted == 0 ? 1 : std::max(wanted, 0x1p-9F), Rounding::even)};
  const float divisor = std::max(static_cast<float>(e4m3.values[block.scale]) * global, 0x1p-149F);
  for (const float value : values) {
    float quotient = value / divisor;
    if (quotient == 0) quotient = value < 0 && rounding != Rounding::even ? -0x1p-149F : 0;
    block.codes.push_back(grid_of(Format::nvfp4).encode(quotient, rounding));
  }
  return block;
}

Block quantize_hif4(std::vector<float> values, Rounding rounding) {
  const std::vector<float> original = values;
  for (float& value : values)
    value = static_cast<float>(round_to_bits(std::clamp(value, -1e30F, 1e30F), 8));
  const double seventh = round_to_bits(largest_of(values, 0, 64) * 0.142578125, 8);
  const double base = round_to_bits(std::clamp(seventh, 0x1p-48, 49152.0), 3);
  const double reciprocal = round_to_bits(1 / base, 8);
  const int exponent = std::ilogb(base);
  Block block{{}, static_cast<uint32_t>(4 * (exponent + 48) + std::ldexp(base, 2 - exponent) - 4)};
  for (size_t i = 0; i < values.size(); ++i) {
    const int eight = round_to_bits(largest_of(values, i / 8 * 8, 8) * reciprocal, 8) >= 4 ? 1 : 0;
    const int four =
        round_to_bits(largest_of(values, i / 4 * 4, 4) * reciprocal, 8) >= 2 << eight ? 1 : 0;
    block.scale |= static_cast<uint32_t>(eight) << (8 + i / 8) | static_cast<uint32_t>(four)
                                                                     << (16 + i / 4);
    const double scaled = round_to_bits(std::ldexp(values[i] * reciprocal, -eight - four), 8);
    block.codes.push_back(
        grid_of(Format::hif4)
            .encode(original[i] < 0 ? std::min(scaled, -1e-40) : scaled, rounding));
  }
  return block;
}

}  // namespace

Block quantize_block(const std::vector<float>& values, Format format, ScaleRule rule,
                     Rounding rounding, float global) {
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
    return {std::vector<uint8_t>(values.size()), format == Format::nvfp4 ? 0x7FU : 0xFFU};
  }
  if (format == Format::nvfp4) return quantize_nvfp4(values, rounding, global);
  if (format == Format::hif4) return quantize_hif4(values, rounding);
  return quantize_mx(values, format, rule, rounding);
}

float decode(Format format, uint8_t code, uint32_t scale, int index_in_block, float global) {
  const double element =
      format == Format::mxint8 ? static_cast<int8_t>(code) / 64.0 : grid_of(format).decode(code);
  if (format == Format::nvfp4) {
    return static_cast<float>(element) *
           (static_cast<float>(grid_of(Format::mxfp8).decode(static_cast<int>(scale))) * global);
  }
  const auto byte = static_cast<int>(scale & 255);
  if (byte == 255) return static_cast<float>(kNaN);
  if (format != Format::hif4) return static_cast<float>(std::ldexp(element, byte - 127));
  const auto doublings = static_cast<int>((scale >> (8 + index_in_block / 8) & 1) +
                                          (scale >> (16 + index_in_block / 4) & 1));
  return static_cast<float>(std::ldexp(element * (1 + byte % 4 / 4.0), byte / 4 - 48 + doublings));
}

}  // namespace reference
