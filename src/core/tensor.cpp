#include "nibblas/tensor.h"

#include <algorithm>

#include "core/integer.h"
#include "core/memory.h"

namespace nibblas {
namespace {

Dims padded_shape(DType dtype, Dims shape) {
  element_count(shape);
  if (storage_bits(dtype) == 4 && !shape.empty()) shape.back() = round_up(shape.back(), 2);
  return shape;
}

}  // namespace

Dims contiguous_strides(DType dtype, const Dims& shape) {
  Dims strides = padded_shape(dtype, shape);
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const int64_t extent = std::max<int64_t>(strides[axis], 1);
    strides[axis] = stride;
    stride *= extent;
  }
  return strides;
}

int64_t contiguous_bytes(DType dtype, const Dims& shape) {
  const int64_t count = element_count(padded_shape(dtype, shape));
  const int bits = storage_bits(dtype);
  return bits == 4 ? ceil_div(count, 2) : count * (bits / 8);
}

Tensor::Tensor(DType dtype, const Dims& shape)
    : MutableTensorView(nullptr, dtype, shape), storage_(allocate(bytes())) {
  data = storage_.get();
}

}  // namespace nibblas
