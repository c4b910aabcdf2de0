#include "quantize/recipe.h"

#include <initializer_list>
#include <limits>
#include <string>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/names.h"

namespace nibblas {
namespace {

constexpr Named kRules[] = {{"floor"}, {"ceil"}, {"even"}, {"rceil"}};
constexpr Named kRoundings[] = {{"even", "rint"}, {"away", "round"}, {"toward_zero"}, {"floor"}};
constexpr Named kPresets[] = {{"ascend"}, {"torchao"}, {"ggml"}, {"modelopt"}, {"hif4_paper"}};

template <class Enum>
class Set {
 public:
  constexpr Set(std::initializer_list<Enum> values) {
    for (const Enum value : values) bits_ |= 1U << static_cast<int>(value);
  }
  constexpr bool has(Enum value) const { return (bits_ >> static_cast<int>(value) & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

struct Producer {
  std::optional<Preset> preset;
  std::optional<int> scale_alg;
  Set<Format> formats;
  Set<ScaleRule> rules;
  Set<Rounding> roundings;
  Recipe recipe;
};

using enum Format;
constexpr Set<Format> kMx = {mxfp4, mxfp4_e1m2, mxfp6_e2m3, mxfp6_e3m2, mxfp8, mxfp8_e5m2, mxint8};
constexpr Set<Format> kTorchaoMx = {mxfp4, mxfp6_e2m3, mxfp6_e3m2, mxfp8, mxfp8_e5m2};
constexpr Set<ScaleRule> kAnyRule = {ScaleRule::floor, ScaleRule::ceil, ScaleRule::even,
                                     ScaleRule::rceil};
constexpr Set<Rounding> kAnyRounding = {Rounding::even, Rounding::away, Rounding::toward_zero,
                                        Rounding::floor};
constexpr Set<Rounding> kAscendRoundings = {Rounding::even, Rounding::away, Rounding::floor};
constexpr Set<Rounding> kEven = {Rounding::even};

constexpr RoundUpAbove kTiesAway{0x1.fffffep-2F, 0x1.fffffep-2F};
constexpr RoundUpAbove kTiesTowardZero{0.5F, 0.5F};

constexpr Recipe kModelOpt{.nvfp4 = {.global_multiplier = 6, .lowest = 0x01, .zero = 0x38},
                           .scaling = Scaling::divide};

constexpr Hif4Tables kDoubledFrom4 = hif4_tables(4);
constexpr Hif4Tables kDoubledFrom3Point75 = hif4_tables(3.75F);

/// CANN rounds a magnitude to bfloat16, and compares its bfloat16 product with a threshold.
constexpr Recipe cann_hif4(const Hif4Tables& tables) {
  Recipe recipe{.hif4_tables = tables.data(), .scaling = Scaling::multiply_in_bfloat16};
  for (int i = 0; i < 4; ++i) {
    const int last = tables[i].undoubled;
    recipe.hif4_limits.bits[i] = (last << 16) + 0x8001 - last % 2;
  }
  return recipe;
}

/// The paper compares the exact product with 4.
constexpr Recipe paper_hif4() {
  Recipe recipe{.scaling = Scaling::multiply_exactly, .rounding = kTiesAway};
  for (int i = 0; i < 4; ++i) {
    const float reciprocal = hif4::reciprocal(kHif4UnitByte + i);
    const float nearest = 4 / reciprocal;
    recipe.hif4_limits.bits[i] = bits_of(nearest) + (double{nearest} * reciprocal < 4 ? 1 : 0);
  }
  return recipe;
}

// The first row that fits the options is used.
// clang-format off
constexpr Producer kProducers[] = {
    {{}, {}, kMx, kAnyRule, kAnyRounding, {}},
    {{}, {}, {nvfp4}, {}, kAnyRounding, kModelOpt},
    {{}, {}, {hif4}, {}, kAnyRounding, cann_hif4(kDoubledFrom4)},

    {Preset::ascend, 0, {mxfp4, mxfp4_e1m2}, {ScaleRule::floor}, kAscendRoundings, {}},
    {Preset::ascend, 0, {mxfp8, mxfp8_e5m2}, {ScaleRule::floor}, kEven, {}},
    {Preset::ascend, 1, {mxfp8, mxfp8_e5m2}, {ScaleRule::rceil}, kEven, {}},
    {Preset::ascend, 2, {mxfp4}, {}, kAscendRoundings, {}},
    {Preset::ascend, 3, {nvfp4}, {}, kAscendRoundings,
     {.nvfp4 = {.multiplier = 1.0F / 6}, .has_global_scale = false, .nan = NaNRule::becomes_largest}},
    {Preset::ascend, 0, {hif4}, {}, kEven, cann_hif4(kDoubledFrom4)},
    {Preset::ascend, 1, {hif4}, {}, kEven, cann_hif4(kDoubledFrom3Point75)},

    {Preset::torchao, {}, kTorchaoMx, {ScaleRule::floor, ScaleRule::ceil, ScaleRule::even}, kEven,
     {.mx = {.zero_factor = 0x1p126F}, .infinity_saturates = true}},
    {Preset::torchao, {}, kTorchaoMx, {ScaleRule::rceil}, kEven,
     {.mx = {.zero_factor = 1}, .infinity_saturates = true}},
    {Preset::torchao, {}, {nvfp4}, {}, kEven,
     {.nvfp4 = {.divisor = 6, .lowest = 0x08, .zero = 0x08}, .infinity_saturates = true}},

    {Preset::ggml, {}, {mxfp4}, {ScaleRule::floor}, {},
     {.rounding = kTiesTowardZero, .unsigned_zero = true, .nan = NaNRule::becomes_zero}},
    {Preset::ggml, {}, {nvfp4}, {}, {},
     {.nvfp4 = {.divisor = 6, .rounds_like_ggml = true}, .has_global_scale = false,
      .scaling = Scaling::divide, .rounding = kTiesTowardZero, .unsigned_zero = true,
      .nan = NaNRule::becomes_zero}},

    {Preset::modelopt, {}, {nvfp4}, {}, kEven, kModelOpt},

    {Preset::hif4_paper, {}, {hif4}, {}, {Rounding::away}, paper_hif4()},
};
// clang-format on

/// Narrows the table by one option after another, so that an error names the one at fault.
const Producer& find_producer(Format format, const QuantizeOptions& options) {
  uint32_t remaining = ~0U >> (32 - std::size(kProducers));
  const auto keep = [&](auto fits) {
    for (size_t i = 0; i < std::size(kProducers); ++i)
      remaining &= ~(fits(kProducers[i]) ? 0 : 1U << i);
    return remaining != 0;
  };
  const auto refuse = [&](std::string_view option, const auto& value) {
    const std::string preset =
        options.preset ? std::format(" with preset {}", name(*options.preset)) : "";
    fail("{} {} does not apply to {}{}", option, value, name(format), preset);
  };

  if (!keep(
          [&](const Producer& p) { return p.preset == options.preset && p.formats.has(format); })) {
    fail("preset {} does not write {}", name(*options.preset), name(format));
  }
  if (options.scale_alg &&
      !keep([&](const Producer& p) { return p.scale_alg == options.scale_alg; })) {
    if (options.preset != Preset::ascend) fail("scale_alg needs preset ascend");
    refuse("scale_alg", *options.scale_alg);
  }
  if (options.rule && !keep([&](const Producer& p) { return p.rules.has(*options.rule); })) {
    refuse("rule", name(*options.rule));
  }
  if (options.rounding &&
      !keep([&](const Producer& p) { return p.roundings.has(*options.rounding); })) {
    refuse("rounding", name(*options.rounding));
  }
  return kProducers[std::countr_zero(remaining)];
}

constexpr uint32_t kAnyFraction = 0x7FFFFF;

void set_rule(Recipe& recipe, ScaleRule rule) {
  const Minifloat& element = recipe.format->element;
  MxScaleRule& mx = recipe.mx;
  if (rule == ScaleRule::rceil) {
    mx.divisor = static_cast<float>(element.largest());
    mx.addend = kAnyFraction;
    mx.zero_up_to = bits_of(0x1p-127F);
  } else {
    mx.element_exponent = element.largest_exponent();
    if (rule == ScaleRule::ceil) mx.addend = kAnyFraction;
    if (rule == ScaleRule::even) mx.addend = 1U << (22 - element.mantissa_bits);
  }
}

/// Ascend's scaleAlg 2. For 6 and 7 the device looks at the magnitude's top 16 bits alone.
MxScaleRule ascend_rule_for(double dst_type_max) {
  if (dst_type_max == 0 || dst_type_max == 6) return {.addend = 0x3F0000, .element_exponent = 2};
  if (dst_type_max == 7) return {.addend = 0x1F0000, .element_exponent = 2};
  if (dst_type_max > 6 && dst_type_max <= 12) {
    return {.divisor = static_cast<float>(dst_type_max),
            .addend = kAnyFraction,
            .zero_up_to = kAnyFraction};
  }
  fail("dst_type_max must be 0, or from 6 to 12, not {}", dst_type_max);
}

void set_block_options(Recipe& recipe, Format format, const QuantizeOptions& options) {
  if (!options.block_size && !options.min_amax) return;
  if (!kMx.has(format) || options.preset.value_or(Preset::ascend) != Preset::ascend) {
    fail("{} needs an MX format, and no preset but ascend",
         options.block_size ? "block_size" : "min_amax");
  }
  const int size = options.block_size.value_or(32);
  if (size < 32 || size > 1024 || size % 32 != 0)
    fail("block_size must be a multiple of 32, up to 1024, not {}", size);
  const double least = options.min_amax.value_or(0);
  if (!(least >= 0 && least <= std::numeric_limits<float>::max()))
    fail("min_amax must be a float32 of at least 0, not {}", least);
  recipe.blocks_per_scale = size / 32;
  recipe.min_amax = static_cast<float>(least);
}

}  // namespace

std::string_view name(ScaleRule rule) { return row_of(kRules, rule).name; }
std::string_view name(Rounding rounding) { return row_of(kRoundings, rounding).name; }
std::string_view name(Preset preset) { return row_of(kPresets, preset).name; }
ScaleRule parse_scale_rule(std::string_view text) {
  return parse_name<ScaleRule>(kRules, text, "rule");
}
Rounding parse_rounding(std::string_view text) {
  return parse_name<Rounding>(kRoundings, text, "rounding");
}
Preset parse_preset(std::string_view text) { return parse_name<Preset>(kPresets, text, "preset"); }

Recipe make_recipe(Format format, const QuantizeOptions& options) {
  const DefaultFloatMode float_mode;  // options are rounded to float32 here
  const BlockFormat& description = describe(format);
  const Producer& producer = find_producer(format, options);
  Recipe recipe = producer.recipe;
  recipe.format = &description;

  if (producer.scale_alg == 2) {
    recipe.mx = ascend_rule_for(options.dst_type_max.value_or(0));
  } else if (options.dst_type_max) {
    fail("dst_type_max needs preset ascend with scale_alg 2");
  } else if (kMx.has(format)) {
    const ScaleRule usual =
        producer.rules.has(ScaleRule::floor) ? ScaleRule::floor : ScaleRule::rceil;
    set_rule(recipe, options.rule.value_or(usual));
  }
  set_block_options(recipe, format, options);

  if (options.rounding == Rounding::away) recipe.rounding = kTiesAway;
  if (options.rounding == Rounding::toward_zero) recipe.rounding = {1, 1};
  if (options.rounding == Rounding::floor) recipe.rounding = {1, 0};

  if (options.global_scale && format != nvfp4) fail("{} has no global scale", name(format));
  if (options.global_scale && !recipe.has_global_scale) {
    fail("preset {} writes nvfp4 without a global scale", name(*options.preset));
  }
  return recipe;
}

void check_options(Format format, const QuantizeOptions& options) { make_recipe(format, options); }

}  // namespace nibblas
