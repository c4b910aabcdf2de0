// The only file that nvcc compiles: every kernel, and its launch.

#include "cuda/device.h"
#include "cuda/kernels/list.h"
#include "cuda/runtime/status.h"

namespace nibblas::cuda {

/// A grid constant can be indexed and pointed to without a copy in each thread.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, Kernel::kResidentBlocks)
    entry(const __grid_constant__ Kernel kernel) {
  const Thread thread{blockIdx.x, static_cast<int>(threadIdx.x)};
  if constexpr (HasShared<Kernel>) {
    __shared__ typename Kernel::Shared shared;
    kernel(thread, shared);
  } else {
    kernel(thread);
  }
}

template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, Stream stream) {
  static_assert(sizeof(Kernel) <= 4096, "the limit on a kernel's parameters");
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw DeviceError("the tensor needs more blocks than a grid can have");
  void* parameters[] = {const_cast<Kernel*>(&kernel)};
  check(cudaLaunchKernel(entry<Kernel>, static_cast<unsigned>(blocks), Kernel::kThreads, parameters,
                         0, stream),
        "launching a kernel");
}

NIBBLAS_INSTANTIATE_LAUNCHES

}  // namespace nibblas::cuda
