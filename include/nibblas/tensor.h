#pragma once

#include <concepts>
#include <cstdint>
#include <memory>

#include "nibblas/dims.h"
#include "nibblas/dtype.h"

namespace nibblas {

/// Row-major strides. A row of 4-bit elements is padded to a whole byte.
Dims contiguous_strides(DType dtype, const Dims& shape);

/// The size of a row-major tensor.
int64_t contiguous_bytes(DType dtype, const Dims& shape);

/// Elements in memory that the caller owns. Shapes and strides count elements, 4-bit ones too:
/// those pair along the axis whose stride is 1, the even index in the low nibble.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;
  DType dtype = DType::float32;
  Dims shape;
  Dims strides;

  BasicTensorView() = default;
  BasicTensorView(Void* data, DType dtype, const Dims& shape, const Dims& strides)
      : data(data), dtype(dtype), shape(shape), strides(strides) {}
  BasicTensorView(Void* data, DType dtype, const Dims& shape)
      : BasicTensorView(data, dtype, shape, contiguous_strides(dtype, shape)) {}

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  BasicTensorView(const BasicTensorView<Other>& other)
      : BasicTensorView(other.data, other.dtype, other.shape, other.strides) {}

  int rank() const { return shape.size(); }

  /// The same memory with the last two axes exchanged.
  BasicTensorView transposed() const {
    return {data, dtype, shape.transposed(), strides.transposed()};
  }
};

using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

/// A row-major tensor that owns its memory, which starts uninitialised. Copies share it.
class Tensor : public MutableTensorView {
 public:
  Tensor(DType dtype, const Dims& shape);

  int64_t bytes() const { return contiguous_bytes(dtype, shape); }

 private:
  std::shared_ptr<void> storage_;
};

}  // namespace nibblas
