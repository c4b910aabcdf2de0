// What every operator does around its kernels.
#pragma once

#include "core/check.h"
#include "core/integer.h"
#include "cuda/device.h"
#include "cuda/kernels/simt.h"

namespace nibblas::cuda {

template <class Kernel>
void launch_threads(const Kernel& kernel, int64_t threads, Stream stream) {
  launch(kernel, ceil_div(threads, Kernel::kThreads), stream);
}

/// Workspace for `count` values, which start undefined.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  Scratch(int64_t count, Stream stream) : buffer_(allocate(count * int64_t{sizeof(T)}, stream)) {}

  static Scratch zeros(int64_t count, Stream stream) {
    const Scratch scratch(count, stream);
    fill_zeros(scratch.get(), count * int64_t{sizeof(T)}, stream);
    return scratch;
  }

  T* get() const { return static_cast<T*>(buffer_.get()); }

 private:
  Buffer buffer_;
};

inline uint8_t* bytes_of(const void* address) {
  return static_cast<uint8_t*>(const_cast<void*>(address));
}

/// A device faults on a misaligned element, and that ends its whole context.
inline void check_memory(const TensorView& view, std::string_view what) {
  if (element_count(view.shape) == 0) return;
  check_on_device(view.data, what);
  const int bytes = std::max(storage_bits(view.dtype) / 8, 1);
  if (!is_aligned(view.data, bytes))
    fail("on a GPU, {} must lie at a multiple of its element size, {} bytes", what, bytes);
}

inline void check_memory(const BlockView& view, std::string_view what) {
  check_memory(view.codes, what);
  if (view.format == Format::nvfp4) check_memory(view.global_scale, "a global scale");
  if (element_count(view.shape()) == 0) return;
  check_on_device(view.scales, "a scale array");
  if (view.format != Format::hif4) return;
  int64_t all = reinterpret_cast<intptr_t>(view.scales) | view.scale_half_stride;
  for (const int64_t stride : view.scale_strides) all |= stride;
  if (all % 2 != 0) fail("on a GPU, the hif4 scales of {} must lie at even addresses", what);
}

}  // namespace nibblas::cuda
