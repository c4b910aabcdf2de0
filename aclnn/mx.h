// MX tensors as CANN passes them: one tensor of codes, and another of scales.
#pragma once

#include "argument.h"
#include "nibblas/block_tensor.h"

namespace nibblas::aclnn {

inline constexpr int64_t kMxBlock = 32;

/// The format whose elements `codes` holds.
inline Format mx_format(const Argument& codes) {
  codes.check_dtype({DType::e2m1, DType::e1m2, DType::e4m3, DType::e5m2});
  switch (codes.dtype) {
    case DType::e2m1: return Format::mxfp4;
    case DType::e1m2: return Format::mxfp4_e1m2;
    case DType::e4m3: return Format::mxfp8;
    default: return Format::mxfp8_e5m2;
  }
}

/// `scales` has the shape of the layout, and the two bytes of a pair are neighbours.
inline MutableBlockView block_view(const Argument& codes, const MutableTensorView& scales, int axis,
                                   ScaleLayout layout) {
  MutableBlockView view({mx_format(codes), codes.shape, axis, layout}, codes.data, scales.data);
  view.codes = codes;
  view.scale_strides = Dims(std::span(scales.strides.begin(), codes.rank()));
  return view;
}

}  // namespace nibblas::aclnn
