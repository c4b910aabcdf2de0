#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "nibblas/tensor.h"

namespace nibblas {

/// A block format: an element type, a block length and a scale type. See docs/formats.md.
enum class Format : uint8_t { mxfp4, mxfp4_e1m2 };

enum class ScaleLayout : uint8_t {
  plain,   ///< The tensor's shape, with the blocked axis counted in blocks.
  ascend,  ///< The blocked axis counted in pairs of blocks, then a last axis of 2.
};

/// Where the blocked axis stands in the stored scales of a matrix.
enum class ScaleOrder : uint8_t {
  follow,   ///< Where it stands in the codes.
  k_inner,  ///< Last: [rows, blocks].
  k_outer,  ///< Second to last: [blocks, rows].
};

std::string_view name(Format format);
std::string_view name(ScaleLayout layout);
std::string_view name(ScaleOrder order);
Format parse_format(std::string_view text);
ScaleLayout parse_scale_layout(std::string_view text);
ScaleOrder parse_scale_order(std::string_view text);

std::vector<Format> all_formats();
DType element_dtype(Format format);
int block_size(Format format);

/// How a contiguous block-scaled tensor is stored.
struct BlockSpec {
  Format format = Format::mxfp4;
  Dims shape;     ///< In elements.
  int axis = -1;  ///< The axis along which elements share a scale.
  ScaleLayout layout = ScaleLayout::plain;
  ScaleOrder scale_order = ScaleOrder::follow;

  /// `axis`, checked and counted from the front.
  int blocked_axis() const;
  int64_t code_bytes() const;
  int64_t scale_bytes() const;
  /// The shape of the stored scales.
  Dims scale_shape() const;
  /// As BasicBlockView::scale_strides.
  Dims scale_strides() const;
};

/// Codes and scales in memory that the caller owns. For padded rows, change the strides.
template <class Void>
struct BasicBlockView {
  Format format = Format::mxfp4;
  int axis = 0;  ///< The blocked axis, counted from the front.
  BasicTensorView<Void> codes;
  Void* scales = nullptr;
  ScaleLayout layout = ScaleLayout::plain;
  /// Bytes between scales along each axis of `codes`. A step along the blocked axis is one block
  /// in the plain layout and one pair of blocks in Ascend's.
  Dims scale_strides;

  BasicBlockView() = default;
  BasicBlockView(const BlockSpec& spec, Void* codes, Void* scales)
      : format(spec.format),
        axis(spec.blocked_axis()),
        codes(codes, element_dtype(spec.format), spec.shape),
        scales(scales),
        layout(spec.layout),
        scale_strides(spec.scale_strides()) {}

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  BasicBlockView(const BasicBlockView<Other>& other)
      : format(other.format),
        axis(other.axis),
        codes(other.codes),
        scales(other.scales),
        layout(other.layout),
        scale_strides(other.scale_strides) {}

  const Dims& shape() const { return codes.shape; }
  int rank() const { return codes.rank(); }

  /// The same memory with the last two axes exchanged.
  BasicBlockView transposed() const {
    BasicBlockView result = *this;
    result.codes = codes.transposed();
    result.scale_strides = scale_strides.transposed();
    if (axis >= rank() - 2) result.axis = 2 * rank() - 3 - axis;
    return result;
  }
};

using BlockView = BasicBlockView<const void>;
using MutableBlockView = BasicBlockView<void>;

/// A contiguous block-scaled tensor that owns its memory, which starts as zeros. Copies share it.
class BlockTensor : public MutableBlockView {
 public:
  explicit BlockTensor(const BlockSpec& spec);

  const BlockSpec& spec() const { return spec_; }

 private:
  BlockSpec spec_;
  std::shared_ptr<void> code_storage_;
  std::shared_ptr<void> scale_storage_;
};

}  // namespace nibblas
