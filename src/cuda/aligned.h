#pragma once

#include "cuda/device.h"

namespace nibblas::cuda {

/// A tensor as the kernels want it: its lines along one axis are contiguous, start on 16 bytes, lie
/// apart, and have a given padded length. That is the tensor itself if it can be, and otherwise a
/// copy in the workspace. So the kernels have no other strides, and no tails.
class Aligned {
 public:
  /// The padding holds zeros. `high_nibble` is as for copy_bits().
  static Aligned input(const TensorView& view, int axis, int64_t length, Stream stream,
                       bool high_nibble = false);
  /// Call deliver() once it is written.
  static Aligned output(const MutableTensorView& view, int axis, int64_t length, Stream stream);

  void deliver(Stream stream) const;

  uint8_t* data() const { return static_cast<uint8_t*>(view_.data); }
  /// In bytes, along any other axis. For an extent of 1 it is the length of a line.
  int64_t stride(int axis) const;

 private:
  Aligned(const TensorView& view, int axis, int64_t length, bool must_copy, Stream stream);

  MutableTensorView original_;
  MutableTensorView view_;
  int64_t pitch_;  // the least distance between lines, in elements
  int64_t bytes_ = 0;
  Buffer copy_;
};

}  // namespace nibblas::cuda
