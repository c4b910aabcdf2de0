#include "core/check.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "quantize/arguments.h"
#include "quantize/scales.h"

namespace nibblas {
namespace {

int permuted_axis(const BlockView& x, const Dims& axes) {
  Dims is_blocked = Dims::filled(x.rank(), 0);
  is_blocked[x.axis] = 1;
  const Dims moved = permuted_shape(is_blocked, axes);
  return static_cast<int>(std::ranges::find(moved, 1) - moved.begin());
}

/// The global scale of `x`, repeated to the shape that becomes `shape`.
TensorView broadcast_global_scale(const BlockView& x, const Dims& axes, const Dims& shape) {
  TensorView global = x.global_scale;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    if (global.shape[axis] == shape[i]) continue;
    if (global.shape[axis] != 1) {
      fail("the global scale of out, of shape {}, cannot hold that of x, of shape {}",
           to_string(shape), to_string(x.global_scale.shape));
    }
    global.shape[axis] = shape[i];
    global.strides[axis] = 0;
  }
  return global;
}

}  // namespace

BlockSpec permuted_spec(const BlockView& x, const Dims& axes) {
  check_view(x, "x");
  BlockSpec spec{x.format, permuted_shape(x.shape(), axes), permuted_axis(x, axes), x.layout};
  if (!has_layout(spec.format, spec.layout, spec.shape.size(), spec.axis))
    spec.layout = ScaleLayout::plain;
  if (x.format != Format::nvfp4 || element_count(x.global_scale.shape) == 1) return spec;

  const Dims global = permuted_shape(x.global_scale.shape, axes);
  const int rank = global.size();
  const bool per_matrix =
      rank > 2 && spec.axis >= rank - 2 && global[rank - 2] * global[rank - 1] == 1;
  spec.global_scope = per_matrix ? GlobalScope::expert : GlobalScope::row;
  return spec;
}

TensorView check_permute(const BlockView& x, const Dims& axes, const MutableBlockView& out) {
  const auto inputs = check_view(x, "x");
  for (const Footprint& output : check_view(out, "out")) {
    for (const Footprint& input : inputs) check_disjoint(output, input, "x");
  }
  const int axis = permuted_axis(x, axes);
  if (out.format != x.format || out.axis != axis) {
    fail("out is {} blocked along axis {}, but the result is {} blocked along axis {}",
         name(out.format), out.axis, name(x.format), axis);
  }
  if (x.format != Format::nvfp4) return {};
  return broadcast_global_scale(x, axes, out.global_scale.shape);
}

void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out,
             const Context& caller_context) {
  const TracedCall call(caller_context, "permute", x, out);
  const Context& context = call.context();
  const TensorView global = check_permute(x, axes, out);
  permute(x.codes, axes, out.codes, context);
  if (x.format == Format::nvfp4) permute(global, axes, out.global_scale, context);

  // Plain scales have one stride per axis, so a permuted view of them exists.
  with_plain_scales(x, Flow::decode, context, [&](BlockView permuted) {
    permuted.axis = out.axis;
    permuted.codes = {x.codes.data, x.codes.dtype, out.shape(),
                      permuted_shape(x.codes.strides, axes)};
    permuted.scale_strides = permuted_shape(permuted.scale_strides, axes);
    permuted.global_scale = out.global_scale;
    convert_scales(permuted, out, context);
  });
}

}  // namespace nibblas
