// Lossless conversions between the ways that block-scaled tensors are stored (docs/formats.md).
#pragma once

#include <cstdint>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// Writes the scales of `from` in the layout of `to`, with zero padding. The two have one format,
/// shape and axis. Codes and global scales are the same in every layout, so they are not touched.
void convert_scales(const BlockView& from, const MutableBlockView& to, const Context& context = {});

/// `x` with its scales converted into `scales`, which has room for those of `spec`.
BlockView with_scales(const BlockView& x, const BlockSpec& spec, void* scales,
                      const Context& context = {});

/// The shape of the uint8 GGUF blocks of an mxfp4 or nvfp4 tensor: its own, with the last axis in
/// bytes.
Dims gguf_shape(Format format, const Dims& shape);
/// The inverse of gguf_shape.
Dims shape_from_gguf(Format format, const Dims& blocks_shape);

/// `x` is blocked along its last axis. GGUF keeps nvfp4's global scale in a tensor of its own, so
/// these two leave it alone.
void to_gguf(const BlockView& x, const MutableTensorView& blocks, const Context& context = {});
void from_gguf(const TensorView& blocks, const MutableBlockView& out, const Context& context = {});

/// The shape of matrices [..., R, C] in Ascend's NZ layout: [..., ceil(C/c0), ceil(R/16), 16, c0].
/// A `c0` of 0 means 32 bytes of elements.
Dims nz_shape(DType dtype, const Dims& shape, int64_t c0 = 0);

/// `nz` is contiguous, and its last extent is c0. Padding becomes zero.
void to_nz(const TensorView& x, const MutableTensorView& nz, const Context& context = {});
void from_nz(const TensorView& nz, const MutableTensorView& out, const Context& context = {});

}  // namespace nibblas
