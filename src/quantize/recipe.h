#pragma once

#include <cstdint>
#include <optional>

#include "formats/block_formats.h"
#include "formats/scale_rules.h"
#include "nibblas/quantize.h"
#include "quantize/nibble_tables.h"

namespace nibblas {

/// How a block's factor meets an element.
enum class Scaling : uint8_t {
  multiply,
  divide,                ///< And -0 becomes +0.
  multiply_in_bfloat16,  ///< The element and the product are both rounded to bfloat16.
  multiply_exactly,
};

enum class NaNRule : uint8_t {
  poisons_block,  ///< The scale is NaN and the codes are zero.
  becomes_zero,
  becomes_largest,
};

/// A magnitude rounds up when it is more than this fraction of a step above a code.
struct RoundUpAbove {
  float positive;
  float negative;
};

/// The least magnitude that doubles a hif4 group of 8, under the base scales from 1 to 1.75.
struct Hif4Limits {
  NIBBLAS_HOST_DEVICE constexpr float under(uint32_t byte) const {
    const uint32_t odd = select((byte & 2) != 0, bits[3], bits[1]);
    const uint32_t even = select((byte & 2) != 0, bits[2], bits[0]);
    return float_of(select((byte & 1) != 0, odd, even) + ((byte / 4 - kHif4UnitByte / 4) << 23));
  }

  uint32_t bits[4];
};

/// Everything that decides a quantizer's bytes.
struct Recipe {
  const BlockFormat* format = nullptr;

  MxScaleRule mx = {};
  float min_amax = 0;
  int blocks_per_scale = 1;
  Nvfp4ScaleRule nvfp4 = {};
  bool has_global_scale = true;  ///< Otherwise nvfp4's is 1.
  Hif4Limits hif4_limits = {};
  const Hif4Table* hif4_tables = nullptr;  ///< The same rule, for products in bfloat16.

  Scaling scaling = Scaling::multiply;
  std::optional<RoundUpAbove> rounding = {};  ///< Unset means ties to even.
  bool unsigned_zero = false;                 ///< Whatever rounds to zero gets code 0.
  NaNRule nan = NaNRule::poisons_block;
  bool infinity_saturates = false;  ///< Otherwise it poisons its block.
};

/// Throws ValueError if an option does not apply.
Recipe make_recipe(Format format, const QuantizeOptions& options);

}  // namespace nibblas
