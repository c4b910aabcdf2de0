// nibblas._cuda on the emulator, with a way to get the emulator's memory at its host address.

#include "cuda/emulator/emulator.h"
#include "cuda_device.h"

struct EmulatedDevice : nibblas::python::CudaDevice {
  using CudaDevice::CudaDevice;
};

NB_MODULE(_cuda_emulated, module) {
  using namespace nibblas;
  python::bind_device<EmulatedDevice>(module);
  module.def("allocate", [](int64_t bytes) {
    const cuda::Buffer buffer = cuda::allocate(bytes, nullptr);
    void* memory = cuda::emulator::access(buffer.get(), bytes, 1);
    return python::Array{{memory, DType::uint8, {bytes}}, buffer};
  });
  module.attr("device_offset") = cuda::emulator::kDeviceOffset;
}
