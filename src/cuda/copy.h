#pragma once

#include "nibblas/cuda.h"

namespace nibblas::cuda {

/// Copies between checked views of one dtype and shape. If `from_high_nibble`, the first 4-bit
/// element is the second in its byte.
void copy_bits(const TensorView& from, const MutableTensorView& to, Stream stream,
               bool from_high_nibble = false);

/// Writes the scales of `to`, with zero padding. Axis i of `to` is axis `axes[i]` of `from`.
void copy_scales(const BlockView& from, const Dims& axes, const MutableBlockView& to,
                 Stream stream);

/// Zeroes the scales that the layout adds to fill its last groups.
void clear_scale_padding(const MutableBlockView& view, Stream stream);

}  // namespace nibblas::cuda
