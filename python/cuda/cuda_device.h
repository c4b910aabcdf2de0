#pragma once

#include <array>
#include <bit>

#include "device.h"
#include "nibblas/cuda.h"

namespace nibblas::python {

/// Runs on the current device. Its operators release the GIL, because a launch can block.
class CudaDevice : public Device {
 public:
  /// `new_bytes` is called with a size, and returns an Array in device memory.
  CudaDevice(uintptr_t stream, nb::callable new_bytes)
      : stream_(std::bit_cast<cuda::Stream>(stream)), new_bytes_(std::move(new_bytes)) {}

  Blocks allocate(const BlockSpec& spec) const override {
    const auto take = [&](int64_t bytes) { return nb::cast<Array>(new_bytes_(bytes)); };
    const bool has_global = spec.format == Format::nvfp4;
    const std::array parts{take(spec.code_bytes()), take(spec.scale_bytes()),
                           has_global ? take(4 * element_count(spec.global_shape())) : Array()};
    return {{spec, parts[0].view.data, parts[1].view.data, parts[2].view.data},
            std::make_shared<decltype(parts)>(parts)};
  }

  void matmul(const Operand& a, const Operand& b, const Groups* groups,
              const MutableTensorView& out, const MatmulOptions& options) const override {
    const nb::gil_scoped_release no_gil;
    groups != nullptr ? cuda::grouped_matmul(a, b, *groups, out, options, stream_)
                      : cuda::matmul(a, b, out, options, stream_);
  }

  void quantize(const TensorView& x, const MutableBlockView& out,
                const QuantizeOptions& options) const override {
    const nb::gil_scoped_release no_gil;
    cuda::quantize(x, out, options, stream_);
  }

  void dequantize(const BlockView& x, const MutableTensorView& out) const override {
    const nb::gil_scoped_release no_gil;
    cuda::dequantize(x, out, stream_);
  }

  void permute(const TensorView& x, const Dims& axes, const MutableTensorView& out) const override {
    const nb::gil_scoped_release no_gil;
    cuda::permute(x, axes, out, stream_);
  }

  void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out) const override {
    const nb::gil_scoped_release no_gil;
    cuda::permute(x, axes, out, stream_);
  }

 private:
  cuda::Stream stream_;
  nb::callable new_bytes_;
};

/// A process can bind each type once, so the tests' emulator binds one that is derived.
template <class Bound = CudaDevice>
void bind_device(nb::module_& module) {
  nb::module_::import_("nibblas._core");  // which has the base
  nb::class_<Bound, Device>(module, "CudaDevice").def(nb::init<uintptr_t, nb::callable>());
}

}  // namespace nibblas::python
