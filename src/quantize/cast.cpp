#include <algorithm>
#include <optional>

#include "core/check.h"
#include "core/views.h"
#include "formats/element_casts.h"
#include "formats/traced_call.h"
#include "nibblas/quantize.h"
#include "quantize/decode.h"
#include "quantize/encode.h"
#include "quantize/encode_short.h"
#include "quantize/staging.h"
#include "quantize/transfer.h"

namespace nibblas {
namespace {

bool is_code(DType dtype) {
  return dtype == DType::e8m0 || dtype == DType::hif8 ||
         (minifloat_of(dtype) != nullptr && dtype != DType::hif4);
}

constexpr TileSize kCastTile{.elements = 4096};

/// The MX format whose elements have this type.
std::optional<Format> mx_format_of(DType dtype) {
  for (const Format format : all_formats()) {
    if (element_dtype(format) == dtype && scale_dtype(format) == DType::e8m0) return format;
  }
  return {};
}

/// Where nothing overflows, a cast is MX quantizing under a scale of 1. Returns false for a tile
/// where that may not hold.
bool cast_as_mx(Isa isa, const TileState& state, const TensorView& x, const Recipe& recipe,
                const MutableBlockView& out) {
  const Values values = find_values(isa, state, x);
  // The narrow types saturate, which the short kernels do for values up to here.
  const float limit = std::max(static_cast<float>(recipe.format->element.largest()), 256.0F);
  if (!find_maxima(isa, state, values, limit)) return false;
  std::fill_n(state.buffers.scales, state.grid.block_count(state.tile), kE8M0Bias);
  encode_short(isa, state, values, recipe, out);
  return true;
}

void cast_from_floats(const Part& part, bool saturate, const Context& context) {
  const Isa isa = context.resolved_isa();
  const TensorView x = part.dense;
  MutableBlockView out = part.blocks;
  const bool narrows = is_float(out.codes.dtype);
  std::optional<Recipe> mx;
  if (const std::optional<Format> format = narrows ? std::nullopt : mx_format_of(out.codes.dtype))
    mx = make_recipe(out.format = *format, {});
  for_each_tile(TileGrid(part, kCastTile), context, [&](const TileState& state) {
    if (narrows) return narrow_tile(isa, state, x, out.codes);
    if (mx && cast_as_mx(isa, state, x, *mx, out)) return;
    cast_tile(isa, state, read_values(isa, state, x), out.codes.dtype, saturate);
    write_codes(isa, state, out.codes);
  });
}

void cast_from_codes(const Part& part, const Context& context) {
  const Isa isa = context.resolved_isa();
  const TensorView codes = part.blocks.codes;
  for_each_tile(TileGrid(part, kCastTile), context, [&](const TileState& state) {
    decode_tile(isa, state, codes, {.products = Products::bfloat16}, part.dense);
  });
}

}  // namespace

void cast(const TensorView& x, const MutableTensorView& out, const CastOptions& options,
          const Context& caller_context) {
  const TracedCall call(caller_context, "cast", x, out);
  const Context& context = call.context();
  const bool encodes = is_float(x.dtype) && is_code(out.dtype);
  if (!encodes && !(is_float(out.dtype) && (is_float(x.dtype) || is_code(x.dtype)))) {
    fail<TypeError>(
        "there is no cast from {} to {}: one must be float32, bfloat16 or float16, and the other "
        "one of those, e2m1, e1m2, e2m3, e3m2, e4m3, e5m2, e8m0 or hif8",
        name(x.dtype), name(out.dtype));
  }
  if (options.saturate && !encodes)
    fail("saturate does not apply to a cast to {}", name(out.dtype));
  check_disjoint(check_output(out, "out"), check_view(x, "x"), "x");
  check_same_shape(x.shape, out.shape);

  if (is_code(x.dtype)) return for_each_part(Part(out, x), Flow::decode, context, cast_from_codes);
  for_each_part(Part(x, out), Flow::encode, context, [&](const Part& part, const Context& threads) {
    cast_from_floats(part, options.saturate, threads);
  });
}

}  // namespace nibblas
