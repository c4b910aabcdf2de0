#pragma once

#include "bindings.h"
#include "nibblas/matmul.h"
#include "nibblas/quantize.h"

namespace nibblas::python {

/// A GPU and a stream. Python passes one in place of `threads`, so that arguments are converted
/// here alone, and only the module that makes one links CUDA.
struct Device {
  virtual ~Device() = default;

  virtual Blocks allocate(const BlockSpec& spec) const = 0;
  /// `groups` may be null.
  virtual void matmul(const Operand& a, const Operand& b, const Groups* groups,
                      const MutableTensorView& out, const MatmulOptions& options) const = 0;
  virtual void quantize(const TensorView& x, const MutableBlockView& out,
                        const QuantizeOptions& options) const = 0;
  virtual void dequantize(const BlockView& x, const MutableTensorView& out) const = 0;
  virtual void permute(const TensorView& x, const Dims& axes,
                       const MutableTensorView& out) const = 0;
  virtual void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out) const = 0;
};

/// Null for the CPU.
inline const Device* device_of(nb::handle threads) {
  if (threads.is_none() || PyLong_Check(threads.ptr()) || !nb::isinstance<Device>(threads))
    return nullptr;
  return nb::cast<const Device*>(threads);
}

}  // namespace nibblas::python
