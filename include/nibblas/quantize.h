#pragma once

#include <optional>
#include <string_view>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// How an MX block's largest magnitude picks its scale. See docs/quantization.md.
enum class ScaleRule : uint8_t { floor, ceil, even, rceil };

enum class Rounding : uint8_t {
  even,         ///< To nearest, ties to even.
  away,         ///< To nearest, ties away from zero.
  toward_zero,  ///< Truncation.
  floor,        ///< Toward minus infinity.
};

/// A producer whose bytes to reproduce.
enum class Preset : uint8_t { ascend, torchao, ggml, modelopt, hif4_paper };

std::string_view name(ScaleRule rule);
std::string_view name(Rounding rounding);
std::string_view name(Preset preset);
ScaleRule parse_scale_rule(std::string_view text);
Rounding parse_rounding(std::string_view text);
Preset parse_preset(std::string_view text);

/// An option that does not apply to the format or the preset is an error.
struct QuantizeOptions {
  std::optional<ScaleRule> rule = {};     ///< Unset means floor.
  std::optional<Rounding> rounding = {};  ///< Unset means the preset's, or else even.
  std::optional<Preset> preset = {};
  std::optional<int> scale_alg = {};        ///< With Preset::ascend.
  std::optional<double> dst_type_max = {};  ///< With scale_alg 2.
  /// nvfp4's global scale, in float32: one value, or a tensor of the output's global shape. Unset
  /// means the largest finite magnitude in its scope, over 2688.
  std::optional<TensorView> global_scale = {};
  /// How many elements share an MX scale: a multiple of 32, up to 1024. The scale is still stored
  /// once for every 32, so that any operator takes the result.
  std::optional<int> block_size = {};
  /// An MX block that is not all zero is scaled as if its largest magnitude were at least this.
  std::optional<double> min_amax = {};
};

/// Throws what quantize() would throw for these options.
void check_options(Format format, const QuantizeOptions& options);

/// Quantizes float32, bfloat16 or float16 values to the format, axis and layout of `out`. Padding
/// nibbles and padding scales become zero.
void quantize(const TensorView& x, const MutableBlockView& out, const QuantizeOptions& options = {},
              const Context& context = {});

/// Decodes to float32, bfloat16 or float16, rounding to nearest, ties to even.
void dequantize(const BlockView& x, const MutableTensorView& out, const Context& context = {});

struct CastOptions {
  /// Overflow and infinity give the largest finite value. Otherwise they give infinity, or NaN in
  /// a type that has no infinity. The 4-bit and 6-bit types always saturate.
  bool saturate = false;
};

/// Converts each element, with no scale. One side is float32, bfloat16 or float16. The other is one
/// of those too, or e2m1, e1m2, e2m3, e3m2, e4m3, e5m2, e8m0 or hif8.
void cast(const TensorView& x, const MutableTensorView& out, const CastOptions& options = {},
          const Context& context = {});

}  // namespace nibblas
