#include "formats/block_views.h"

#include "core/check.h"
#include "core/integer.h"
#include "formats/block_formats.h"

namespace nibblas {
namespace {

Footprint check_scales(const BlockView& view, std::string_view what) {
  check_layout(view.format, view.layout, view.shape(), view.axis);
  if (view.scale_strides.size() != view.rank()) {
    fail("{} has shape {} but scale strides {}", what, to_string(view.shape()),
         to_string(view.scale_strides));
  }
  Dims groups = block_counts(view);
  int64_t group_bytes = view.format == Format::hif4 ? view.scale_half_stride + 2 : 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int group = scale_axis(view, axis).group;
    groups[axis] = ceil_div(groups[axis], group);
    group_bytes *= group;
  }
  Footprint footprint = check_view(view.scales, 8, groups, view.scale_strides, "a scale array");
  if (footprint.begin != footprint.end) footprint.end += group_bytes - 1;
  return footprint;
}

Footprint check_global_scale(const BlockView& view, std::string_view what) {
  const TensorView& global = view.global_scale;
  if (view.format != Format::nvfp4) {
    if (global.data != nullptr)
      fail("{} is {}, which has no global scale", what, name(view.format));
    return {};
  }
  if (global.data == nullptr) fail("{} is nvfp4, which needs a global scale", what);
  if (global.dtype != DType::float32) {
    fail<TypeError>("the global scale of {} must be float32, not {}", what, name(global.dtype));
  }
  bool fits = global.rank() == view.rank() && global.shape[view.axis] == 1;
  for (int axis = 0; fits && axis < view.rank(); ++axis) {
    fits = global.shape[axis] == 1 || global.shape[axis] == view.shape()[axis];
  }
  if (!fits) {
    fail("{} has shape {}, blocked along axis {}, so its global scale cannot have shape {}", what,
         to_string(view.shape()), view.axis, to_string(global.shape));
  }
  return check_view(global, "a global scale");
}

}  // namespace

bool has_layout(Format format, ScaleLayout layout, int rank, int axis) {
  if (scale_group(format, layout).rows > 1)
    return format != Format::hif4 && rank >= 2 && axis >= rank - 2;
  return format != Format::hif4 || layout == ScaleLayout::plain || axis >= rank - 2;
}

void check_layout(Format format, ScaleLayout layout, const Dims& shape, int axis) {
  if (!has_layout(format, layout, 2, 1)) fail("{} has no {} layout", name(format), name(layout));
  if (!has_layout(format, layout, shape.size(), axis)) {
    fail(
        "the {} layout of {} is for matrices blocked along one of their axes, not axis {} of shape "
        "{}",
        name(layout), name(format), axis, to_string(shape));
  }
}

std::array<Footprint, 3> check_view(const BlockView& view, std::string_view what) {
  const BlockFormat& format = describe(view.format);
  if (view.codes.dtype != format.dtype) {
    fail<TypeError>("{} is {} but its codes are {}", what, format.name, name(view.codes.dtype));
  }
  if (view.axis < 0 || view.axis >= view.rank()) {
    fail("{} has shape {} but is blocked along axis {}", what, to_string(view.shape()), view.axis);
  }
  return {check_view(view.codes, what), check_scales(view, what), check_global_scale(view, what)};
}

Dims block_counts(const BlockView& view) {
  Dims counts = view.shape();
  counts[view.axis] = ceil_div(counts[view.axis], block_size(view.format));
  return counts;
}

ScaleAxis scale_axis(const BlockView& view, int axis) {
  const ScaleGroup group = scale_group(view.format, view.layout);
  const int size = axis == view.axis ? group.blocks : axis >= view.rank() - 2 ? group.rows : 1;
  return {view.scale_strides[axis], size};
}

int64_t scale_offset(const BlockView& view, const Dims& position) {
  int64_t offset = 0;
  for (int axis = 0; axis < position.size(); ++axis)
    offset += scale_axis(view, axis).offset(position[axis]);
  return offset;
}

}  // namespace nibblas
