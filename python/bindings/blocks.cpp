// Block-scaled tensors: made from arrays, and shown as arrays.

#include <array>

#include "bindings.h"
#include "core/check.h"
#include "core/integer.h"
#include "core/views.h"
#include "formats/block_views.h"
#include "nibblas/slice.h"

namespace nibblas::python {
namespace {

/// Points `view` at the scales, whose strides count where each axis has one of its own.
void attach_scales(const Array& scales, const BlockSpec& spec, BlockView& view) {
  const DType dtype = scale_dtype(spec.format);
  const Dims shape = spec.scale_shape();
  const bool opaque = scale_group(spec.format, spec.layout).rows > 1;
  // Other libraries give tiled scales any shape.
  Array given = scales;
  if (opaque && is_contiguous(given.view))
    given.view = {given.view.data, given.view.dtype, {element_count(given.view.shape)}};
  const TensorView stored = view_codes(given, dtype, shape, "scales");
  view.scales = stored.data;
  if (is_contiguous(stored) || element_count(shape) == 0) return;

  const bool whole_groups =
      shape.size() == view.rank() || shape.back() == 1 || stored.strides.back() == 1;
  if (opaque || view.scale_half_stride != 2 || !whole_groups)
    fail("these {} scales must be contiguous", name(spec.layout));
  const bool swapped = spec.scale_order != ScaleOrder::follow &&
                       (spec.scale_order == ScaleOrder::k_inner) != (view.axis == view.rank() - 1);
  for (int axis = 0; axis < view.rank(); ++axis)
    view.scale_strides[axis] = stored.strides[axis] * storage_bits(dtype) / 8;
  if (swapped) view.scale_strides = view.scale_strides.transposed();
}

Blocks wrap(const Array& codes, const Array& scales, nb::handle format, nb::handle shape,
            nb::handle axis, nb::handle layout, nb::handle scale_order, const Array* global_scale) {
  const BlockSpec spec{parsed(format, "format", parse_format), to_dims(shape, "shape"),
                       argument<int>(axis, "axis"), parsed(layout, "layout", parse_scale_layout),
                       parsed(scale_order, "scale_order", parse_scale_order)};
  BlockView view(spec, nullptr, nullptr);
  view.codes = view_codes(codes, element_dtype(spec.format), spec.shape, "codes");
  attach_scales(scales, spec, view);
  if (global_scale != nullptr) view.global_scale = global_scale->view;
  check_view(view, "the tensor");
  const std::array owners{codes.owner, scales.owner,
                          global_scale != nullptr ? global_scale->owner : nullptr};
  return {view, std::make_shared<decltype(owners)>(owners),
          codes.writable && scales.writable && (global_scale == nullptr || global_scale->writable)};
}

/// The scales in the shape that BlockSpec::scale_shape describes, as far as a view can keep it.
TensorView scale_array(const BlockView& view) {
  const DType dtype = scale_dtype(view.format);
  const int bytes = storage_bits(dtype) / 8;
  const ScaleGroup group = scale_group(view.format, view.layout);
  TensorView array(view.scales, dtype, block_counts(view), view.scale_strides);
  for (int axis = 0; axis < view.rank(); ++axis) {
    array.shape[axis] = ceil_div(array.shape[axis], scale_axis(view, axis).group);
    array.strides[axis] /= bytes;
  }
  const int last = view.rank() - 1;
  if (group.rows > 1) {
    if (view.axis != last) array = array.transposed();
    array.shape.push_back(group.rows);
    array.strides.push_back(group.blocks);
  } else if (view.scale_half_stride != 2) {
    if (view.rank() < 2 || 2 * view.shape()[2 * last - 1 - view.axis] != view.scale_half_stride) {
      fail("a part of a row of split hif4 scale words is no array: use to_layout('plain')");
    }
    if (view.axis == last) array = array.transposed();
    array.strides.back() = 1;
  }
  if (view.layout != ScaleLayout::plain) {
    array.shape.push_back(group.blocks);
    array.strides.push_back(1);
  }
  return array;
}

Array part_of(const Blocks& blocks, const TensorView& view) {
  return {view, blocks.owner, blocks.writable};
}

Blocks with_view(Blocks blocks, const BlockView& view) {
  blocks.view = view;
  return blocks;
}

}  // namespace

MutableBlockView Blocks::as_output() const {
  MutableBlockView out;
  out.format = view.format;
  out.axis = view.axis;
  out.codes = part_of(*this, view.codes).as_output();
  out.scales = const_cast<void*>(view.scales);
  out.layout = view.layout;
  out.scale_strides = view.scale_strides;
  out.scale_half_stride = view.scale_half_stride;
  out.global_scale = part_of(*this, view.global_scale).as_output();
  return out;
}

void bind_blocks(nb::module_& module) {
  def(module, "wrap_blocks", wrap);
  nb::class_<Blocks>(module, "Blocks")

      .def_prop_ro("format", [](const Blocks& b) { return name(b.view.format); })
      .def_prop_ro("layout", [](const Blocks& b) { return name(b.view.layout); })
      .def_prop_ro("axis", [](const Blocks& b) { return b.view.axis; })
      .def_prop_ro("shape", [](const Blocks& b) { return to_tuple(b.view.shape()); })
      .def_prop_ro("codes", [](const Blocks& b) { return part_of(b, b.view.codes); })
      .def_prop_ro("scales", [](const Blocks& b) { return part_of(b, scale_array(b.view)); })
      .def_prop_ro("global_scale",
                   [](const Blocks& b) {
                     return b.view.format == Format::nvfp4
                                ? std::optional(part_of(b, b.view.global_scale))
                                : std::nullopt;
                   })
      .def("transposed", [](const Blocks& b) { return with_view(b, b.view.transposed()); })
      .def("select", [](const Blocks& b, int axis,
                        int64_t index) { return with_view(b, select(b.view, axis, index)); })
      .def("slice", [](const Blocks& b, int axis, int64_t begin, int64_t end) {
        return with_view(b, slice(b.view, axis, begin, end));
      });

  module.def("code_bits", [](nb::handle format) {
    return storage_bits(element_dtype(parsed(format, "format", parse_format)));
  });
  module.def("block_size",
             [](nb::handle format) { return block_size(parsed(format, "format", parse_format)); });
}

}  // namespace nibblas::python
