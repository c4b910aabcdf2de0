#include "core/check.h"
#include "core/views.h"
#include "formats/element_casts.h"
#include "formats/traced_call.h"
#include "nibblas/quantize.h"
#include "quantize/decode.h"
#include "quantize/encode.h"
#include "quantize/transfer.h"

namespace nibblas {
namespace {

bool is_code(DType dtype) {
  return dtype == DType::e8m0 || dtype == DType::hif8 ||
         (minifloat_of(dtype) != nullptr && dtype != DType::hif4);
}

}  // namespace

void cast(const TensorView& x, const MutableTensorView& out, const CastOptions& options,
          const Context& caller_context) {
  const TracedCall call(caller_context, "cast", x, out);
  const Context& context = call.context();
  const Isa isa = context.resolved_isa();
  const bool encodes = is_float(x.dtype) && is_code(out.dtype);
  if (!encodes && !(is_float(out.dtype) && (is_float(x.dtype) || is_code(x.dtype)))) {
    fail<TypeError>(
        "there is no cast from {} to {}: one must be float32, bfloat16 or float16, and the other "
        "one "
        "of those, e2m1, e1m2, e2m3, e3m2, e4m3, e5m2, e8m0 or hif8",
        name(x.dtype), name(out.dtype));
  }
  if (options.saturate && !encodes)
    fail("saturate does not apply to a cast to {}", name(out.dtype));
  check_disjoint(check_output(out, "out"), check_view(x, "x"), "x");
  check_same_shape(x.shape, out.shape);

  if (is_code(x.dtype)) {
    return for_each_tile(TileGrid(out, x), context,
                         [&](const TileState& state) { decode_tile(isa, state, x, {}, out); });
  }
  for_each_tile(TileGrid(x, out), context, [&](const TileState& state) {
    read_values(isa, state, x);
    if (!encodes) return narrow_tile(isa, state, out);
    cast_tile(isa, state, out.dtype, options.saturate);
    write_codes(isa, state, out);
  });
}

}  // namespace nibblas
