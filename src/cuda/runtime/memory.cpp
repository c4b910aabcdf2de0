#include <algorithm>

#include "core/check.h"
#include "cuda/device.h"
#include "cuda/runtime/per_device.h"

namespace nibblas::cuda {
namespace {

/// The device's default pool gives its memory back at every wait, and mapping it again takes longer
/// than a product does.
cudaMemPool_t create_pool() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = current_device();
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
  uint64_t kept_bytes = uint64_t{1} << 30;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
        "cudaMemPoolSetAttribute");
  return pool;
}

}  // namespace

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or the caller's next check would report it again
  fail<DeviceError>("{} failed: {} ({})", what, cudaGetErrorString(status),
                    cudaGetErrorName(status));
}

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

void check_on_device(const void* address, std::string_view what) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, address), "cudaPointerGetAttributes");
  if (found.type == cudaMemoryTypeUnregistered) fail("{} is not in device memory", what);
  if (found.type == cudaMemoryTypeDevice && found.device != current_device()) {
    fail("{} is on device {}, but the current device is {}", what, found.device, current_device());
  }
}

Buffer allocate(int64_t bytes, Stream stream) {
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, std::max<int64_t>(bytes, 1), per_device<create_pool>(),
                                stream),
        "allocating workspace");
  // A deleter cannot throw. Freeing fails only with the context, and so will the next call.
  return {memory, [stream](void* freed) { static_cast<void>(cudaFreeAsync(freed, stream)); }};
}

void fill_zeros(void* to, int64_t bytes, Stream stream) {
  if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, stream), "cudaMemsetAsync");
}

void copy_and_wait(void* to, const void* from, int64_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace nibblas::cuda
