#include "nibblas/quantize.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/index.h"
#include "formats/block_views.h"
#include "formats/dense.h"
#include "quantize/decode.h"
#include "quantize/encode.h"
#include "quantize/encode_short.h"
#include "quantize/global_maxima.h"
#include "quantize/scales.h"
#include "quantize/transfer.h"

namespace nibblas {
namespace {

// The float32 steps pass over a tile several times, so theirs fits level 1 where it can. The others
// take long rows, which memory delivers faster.
constexpr TileSize kFloatTile{.elements = 2048, .width = 512};
constexpr TileSize kShortTile{.elements = 16384, .width = 1024};
constexpr TileSize kMeasureTile{.elements = 16384, .width = 8192};
constexpr TileSize kDecodeTile{.elements = 8192, .width = 8192};
constexpr TileSize kHif4DecodeTile{.elements = 2048, .width = 4096};  // it has a factor per element

void copy_given_scales(const TensorView& given, const Tensor& to) {
  check_float(given.dtype, "global_scale");
  check_view(given, "global_scale");
  const bool single = element_count(given.shape) == 1;
  if (!single && given.shape != to.shape) {
    fail("global_scale has shape {}, but must be one value or have shape {}",
         to_string(given.shape), to_string(to.shape));
  }
  for (int64_t i = 0; i < element_count(to.shape); ++i) {
    const float value = load_float(given.data, given.dtype,
                                   single ? 0 : offset_of(position_of(i, to.shape), given.strides));
    const bool usable = value > 0 && value <= nvfp4_global_scale(std::numeric_limits<float>::max());
    if (!usable)
      fail("global_scale must be above 0 and at most float32's largest value over 2688, not {}",
           value);
    static_cast<float*>(to.data)[i] = value;
  }
}

/// Fills `out.global_scale`, which is contiguous, from the data.
void measure_global_scales(const TensorView& x, const MutableBlockView& out, Isa isa,
                           const Context& context) {
  auto* maxima = static_cast<uint32_t*>(out.global_scale.data);
  const int64_t count = element_count(out.global_scale.shape);
  std::fill_n(maxima, count, 0);
  const TileGrid grid(x, out, kMeasureTile);
  for_each_tile(grid, context,
                [&](const TileState& state) { raise_global_maxima(isa, state, x, maxima); });
  for (int64_t i = 0; i < count; ++i) store(maxima + i, nvfp4_global_scale(float_of(maxima[i])));
}

/// Decides nvfp4's global scales, and stores them only once they are known to be usable.
void set_global_scales(const TensorView& x, const MutableBlockView& out,
                       const QuantizeOptions& options, const Recipe& recipe, Isa isa,
                       const Context& context) {
  const DefaultFloatMode float_mode;
  const MutableTensorView& target = out.global_scale;
  const Tensor scales(DType::float32, target.shape);
  const int64_t count = element_count(target.shape);
  auto* values = static_cast<float*>(scales.data);
  if (options.global_scale) {
    copy_given_scales(*options.global_scale, scales);
  } else if (recipe.has_global_scale) {
    MutableBlockView measured = out;
    measured.global_scale = scales;
    measure_global_scales(x, measured, isa, context);
  } else {
    std::fill_n(values, count, 1.0F);
  }
  for (int64_t i = 0; i < count; ++i) {
    store(element_address(target, offset_of(position_of(i, target.shape), target.strides)),
          values[i]);
  }
}

}  // namespace

void quantize(const TensorView& x, const MutableBlockView& out, const QuantizeOptions& options,
              const Context& context) {
  const Isa isa = context.resolved_isa();
  const Recipe recipe = make_recipe(out.format, options);

  check_float(x.dtype, "x");
  const Footprint input = check_view(x, "x");
  for (const Footprint& part : check_view(out, "out")) check_disjoint(part, input, "x");
  check_output(out.codes, "out");
  check_same_shape(x.shape, out.shape());
  const bool has_short = has_short_path(recipe, x.dtype);
  const TileGrid grid(x, out, has_short ? kShortTile : kFloatTile);

  if (out.format == Format::nvfp4) set_global_scales(x, out, options, recipe, isa, context);
  clear_scale_padding(out, context);
  for_each_tile(grid, context, [&](const TileState& state) {
    if (has_short && quantize_short(isa, state, x, recipe, out)) return;
    read_values(isa, state, x);
    choose_scales(isa, state, recipe, out);
    encode_tile(isa, state, out.format, recipe,
                look_ahead(state, element_address(x, state.tile.dense), storage_bits(x.dtype) / 8));
    write_codes(isa, state, out.codes);
  });
}

void dequantize(const BlockView& x, const MutableTensorView& out, const Context& context) {
  const Isa isa = context.resolved_isa();
  check_float(out.dtype, "out");
  const Footprint output = check_output(out, "out");
  for (const Footprint& part : check_view(x, "x")) check_disjoint(output, part, "x");
  check_same_shape(x.shape(), out.shape);

  const TileGrid grid(out, x, x.format == Format::hif4 ? kHif4DecodeTile : kDecodeTile);
  for_each_tile(grid, context, [&](const TileState& state) {
    const bool fits_bfloat16 = load_scales(isa, state, x);
    decode_tile(isa, state, x.codes, {x.format, fits_bfloat16}, out);
  });
}

}  // namespace nibblas
