#pragma once

#include <cstdint>
#include <optional>

#include "formats/block_formats.h"
#include "formats/scale_rules.h"
#include "nibblas/quantize.h"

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

/// Everything that decides a quantizer's bytes.
struct Recipe {
  const BlockFormat* format = nullptr;

  MxScaleRule mx = {};
  /// The same rule for a normal bfloat16 whose last bit is sticky, where there is one: what to add
  /// to its bits before the element's largest exponent is taken off.
  std::optional<uint16_t> short_addend = {};
  Nvfp4ScaleRule nvfp4 = {};
  bool has_global_scale = true;  ///< Otherwise nvfp4's is 1.
  float hif4_threshold = 0;

  Scaling scaling = Scaling::multiply;
  std::optional<RoundUpAbove> rounding = {};  ///< Unset means ties to even.
  bool unsigned_zero = false;                 ///< Whatever rounds to zero gets code 0.
  NaNRule nan = NaNRule::poisons_block;
  bool infinity_saturates = false;  ///< Otherwise it poisons its block.
};

/// Throws ValueError if an option does not apply.
Recipe make_recipe(Format format, const QuantizeOptions& options);

}  // namespace nibblas
