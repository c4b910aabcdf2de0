#pragma once

#include <cstdint>

#include "nibblas/block_tensor.h"

namespace nibblas {

/// Which of a dense tensor and its codes is written.
enum class Flow : uint8_t { encode, decode };

/// For code that serves both flows, and writes only what the caller may write.
inline MutableTensorView as_mutable(const TensorView& view) {
  return {const_cast<void*>(view.data), view.dtype, view.shape, view.strides};
}

inline MutableBlockView as_mutable(const BlockView& view) {
  MutableBlockView result;
  result.format = view.format;
  result.axis = view.axis;
  result.codes = as_mutable(view.codes);
  result.scales = const_cast<void*>(view.scales);
  result.layout = view.layout;
  result.scale_strides = view.scale_strides;
  result.scale_half_stride = view.scale_half_stride;
  result.global_scale = as_mutable(view.global_scale);
  return result;
}

/// A dense tensor and its blocks, or the same box of both. Scales are plain. A cast has none, and
/// nothing in it is blocked.
struct Part {
  Part(const TensorView& dense, const BlockView& blocks)
      : dense(as_mutable(dense)), blocks(as_mutable(blocks)) {}
  Part(const TensorView& dense, const TensorView& codes) : dense(as_mutable(dense)) {
    blocks.codes = as_mutable(codes);
  }

  bool has_scales() const { return blocks.scales != nullptr; }

  MutableTensorView dense;
  MutableBlockView blocks;
  /// For input in a buffer: where the next box's input begins, if it lies together.
  const void* upcoming = nullptr;
  /// Whether the output is too large to be worth keeping in the caches.
  bool streams = element_count(dense.shape) >= int64_t{4} << 20;
};

/// The address of element `offset`, which is even if elements have 4 bits.
template <class Void>
auto* element_address(const BasicTensorView<Void>& view, int64_t offset) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const uint8_t, uint8_t>;
  return static_cast<Byte*>(view.data) + offset * storage_bits(view.dtype) / 8;
}

}  // namespace nibblas
