#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "nibblas/tensor.h"

namespace nibblas {

/// A block format: an element type, a block length and a scale type. See docs/formats.md.
enum class Format : uint8_t {
  mxfp4,
  mxfp4_e1m2,
  mxfp6_e2m3,
  mxfp6_e3m2,
  mxfp8,
  mxfp8_e5m2,
  mxint8,
  nvfp4,
  hif4,
};

enum class ScaleLayout : uint8_t {
  plain,      ///< The tensor's shape, with the blocked axis counted in blocks.
  ascend,     ///< The blocked axis counted in pairs of blocks, then a last axis of 2.
  swizzled,   ///< Each matrix of scales in tiles of 128 rows by 4 blocks, as NVIDIA's kernels read
              ///< it.
  ascend_nz,  ///< Each matrix of scales in tiles of 16 rows by 2 blocks.
};

/// Where the blocked axis stands in the stored scales of a matrix.
enum class ScaleOrder : uint8_t {
  follow,   ///< Where it stands in the codes.
  k_inner,  ///< Last: [rows, blocks].
  k_outer,  ///< Second to last: [blocks, rows].
};

/// Which elements share one NVFP4 global scale.
enum class GlobalScope : uint8_t {
  tensor,
  expert,  ///< Each matrix of the last two axes.
  row,     ///< Each vector along the blocked axis.
};

std::string_view name(GlobalScope scope);
std::string_view name(Format format);
std::string_view name(ScaleLayout layout);
std::string_view name(ScaleOrder order);
GlobalScope parse_global_scope(std::string_view text);
Format parse_format(std::string_view text);
ScaleLayout parse_scale_layout(std::string_view text);
ScaleOrder parse_scale_order(std::string_view text);

std::vector<Format> all_formats();
DType element_dtype(Format format);
/// e8m0, e4m3 or hif4_scale.
DType scale_dtype(Format format);
int block_size(Format format);

/// How a contiguous block-scaled tensor is stored.
struct BlockSpec {
  Format format = Format::mxfp4;
  Dims shape;     ///< In elements.
  int axis = -1;  ///< The axis along which elements share a scale.
  ScaleLayout layout = ScaleLayout::plain;
  ScaleOrder scale_order = ScaleOrder::follow;
  GlobalScope global_scope = GlobalScope::tensor;  ///< For nvfp4.

  /// `axis`, checked and counted from the front.
  int blocked_axis() const;
  int64_t code_bytes() const;
  int64_t scale_bytes() const;
  /// The shape of the stored scales.
  Dims scale_shape() const;
  /// As BasicBlockView::scale_strides.
  Dims scale_strides() const;
  int64_t scale_half_stride() const;
  /// `shape`, with 1 on each axis along which the global scale is shared.
  Dims global_shape() const;
};

/// Codes and scales in memory that the caller owns. For padded rows, change the strides.
template <class Void>
struct BasicBlockView {
  Format format = Format::mxfp4;
  int axis = 0;  ///< The blocked axis, counted from the front.
  BasicTensorView<Void> codes;
  Void* scales = nullptr;
  ScaleLayout layout = ScaleLayout::plain;
  /// Bytes between scales along each axis of `codes`. Where the layout groups blocks or rows, a
  /// step is one whole group: a pair of blocks in Ascend's, 4 blocks or 128 rows in the swizzled
  /// one.
  Dims scale_strides;
  /// Bytes from the low to the high half of a hif4 scale word.
  int64_t scale_half_stride = 2;
  /// nvfp4's float32 multiplier, and null for the other formats. It has the rank of `codes`, and
  /// each of its extents is either theirs or 1. Along the blocked axis it is 1.
  BasicTensorView<Void> global_scale;

  BasicBlockView() = default;
  BasicBlockView(const BlockSpec& spec, Void* codes, Void* scales, Void* global_scale = nullptr)
      : format(spec.format),
        axis(spec.blocked_axis()),
        codes(codes, element_dtype(spec.format), spec.shape),
        scales(scales),
        layout(spec.layout),
        scale_strides(spec.scale_strides()),
        scale_half_stride(spec.scale_half_stride()),
        global_scale(global_scale, DType::float32, spec.global_shape()) {}

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  BasicBlockView(const BasicBlockView<Other>& other)
      : format(other.format),
        axis(other.axis),
        codes(other.codes),
        scales(other.scales),
        layout(other.layout),
        scale_strides(other.scale_strides),
        scale_half_stride(other.scale_half_stride),
        global_scale(other.global_scale) {}

  const Dims& shape() const { return codes.shape; }
  int rank() const { return codes.rank(); }

  /// The same memory with the last two axes exchanged.
  BasicBlockView transposed() const {
    BasicBlockView result = *this;
    result.codes = codes.transposed();
    result.scale_strides = scale_strides.transposed();
    if (global_scale.data != nullptr) result.global_scale = global_scale.transposed();
    if (axis >= rank() - 2) result.axis = 2 * rank() - 3 - axis;
    return result;
  }
};

using BlockView = BasicBlockView<const void>;
using MutableBlockView = BasicBlockView<void>;

/// A contiguous block-scaled tensor that owns its memory, which starts uninitialised.
/// Copies share it.
class BlockTensor : public MutableBlockView {
 public:
  explicit BlockTensor(const BlockSpec& spec);

  const BlockSpec& spec() const { return spec_; }

 private:
  BlockSpec spec_;
  std::shared_ptr<void> storage_;
};

}  // namespace nibblas
