#include "nibblas/slice.h"

#include "core/check.h"
#include "formats/block_views.h"

namespace nibblas {
namespace {

const void* advanced(const void* data, int64_t bytes) {
  return data == nullptr ? nullptr : static_cast<const uint8_t*>(data) + bytes;
}

TensorView without_axis(const TensorView& view, int axis) {
  return {view.data, view.dtype, view.shape.without(axis), view.strides.without(axis)};
}

/// For a part of a view that was mutable.
MutableTensorView as_mutable(const TensorView& part) {
  return {const_cast<void*>(part.data), part.dtype, part.shape, part.strides};
}

}  // namespace

TensorView slice(const TensorView& view, int axis, int64_t begin, int64_t end) {
  axis = normalize_axis(axis, view.rank());
  if (begin < 0 || begin > end || end > view.shape[axis]) {
    fail("indices {} to {} are outside axis {} of shape {}", begin, end, axis,
         to_string(view.shape));
  }
  TensorView result = view;
  result.shape[axis] = end - begin;
  if (element_count(result.shape) == 0) return result;
  const int64_t bits = begin * view.strides[axis] * storage_bits(view.dtype);
  if (bits % 8 != 0) fail("index {} of axis {} starts inside a byte of 4-bit codes", begin, axis);
  result.data = advanced(view.data, bits / 8);
  return result;
}

MutableTensorView slice(const MutableTensorView& view, int axis, int64_t begin, int64_t end) {
  return as_mutable(slice(TensorView(view), axis, begin, end));
}

BlockView slice(const BlockView& view, int axis, int64_t begin, int64_t end) {
  axis = normalize_axis(axis, view.rank());
  const ScaleAxis scales = scale_axis(view, axis);
  const int64_t step = int64_t{scales.group} * (axis == view.axis ? block_size(view.format) : 1);
  if (begin % step != 0 && begin < end) {
    fail(
        "along axis {}, a part of this {} tensor with {} scales must start at a multiple of {}, "
        "not {}",
        axis, name(view.format), name(view.layout), step, begin);
  }
  BlockView result = view;
  result.codes = slice(view.codes, axis, begin, end);
  if (element_count(result.shape()) > 0)
    result.scales = advanced(view.scales, begin / step * scales.stride);
  if (view.global_scale.data != nullptr && view.global_scale.shape[axis] > 1) {
    result.global_scale = slice(view.global_scale, axis, begin, end);
  }
  return result;
}

TensorView select(const TensorView& view, int axis, int64_t index) {
  return without_axis(slice(view, axis, index, index + 1), normalize_axis(axis, view.rank()));
}

MutableTensorView select(const MutableTensorView& view, int axis, int64_t index) {
  return as_mutable(select(TensorView(view), axis, index));
}

BlockView select(const BlockView& view, int axis, int64_t index) {
  axis = normalize_axis(axis, view.rank());
  if (axis == view.axis) fail("axis {} is the blocked one, so it cannot be indexed away", axis);
  if (scale_axis(view, axis).group > 1)
    fail("the {} layout keeps rows together, so one cannot be indexed alone", name(view.layout));
  BlockView result = slice(view, axis, index, index + 1);
  result.codes = without_axis(result.codes, axis);
  result.scale_strides = result.scale_strides.without(axis);
  if (view.global_scale.data != nullptr)
    result.global_scale = without_axis(result.global_scale, axis);
  if (axis < view.axis) --result.axis;
  return result;
}

}  // namespace nibblas
