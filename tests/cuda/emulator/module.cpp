// nibblas._cuda on the emulator, with a way to get the emulator's memory.

#include "cuda/device.h"
#include "cuda_device.h"

NB_MODULE(_cuda_emulated, module) {
  using namespace nibblas;
  python::CudaDevice::bind(module);
  module.def("allocate", [](int64_t bytes) {
    const cuda::Buffer buffer = cuda::allocate(bytes, nullptr);
    return python::Array{{buffer.get(), DType::uint8, {bytes}}, buffer};
  });
}
