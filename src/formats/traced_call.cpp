#include "formats/traced_call.h"

#include <algorithm>

namespace nibblas {
namespace {

int64_t bytes_of(int64_t elements, DType dtype) {
  const int bits = storage_bits(dtype);
  // The view is not checked yet, so its size may be one that no memory holds.
  return bits == 4 ? elements - elements / 2 : std::min(elements, INT64_MAX / 64) * (bits / 8);
}

}  // namespace

TracedTensor::TracedTensor(const TensorView& view)
    : TracedTensor(view.shape, name(view.dtype), bytes_of(element_count(view.shape), view.dtype)) {}

TracedTensor::TracedTensor(const BlockView& view) : TracedTensor(view.codes) {
  type = name(view.format);
  bytes += bytes_of(element_count(shape) / block_size(view.format), scale_dtype(view.format));
}

Operation describe_operation(std::string_view name, std::initializer_list<TracedTensor> tensors) {
  Operation operation{.name = std::string(name)};
  for (const TracedTensor& tensor : tensors) {
    operation.bytes += std::min(tensor.bytes, INT64_MAX / 8);
    if (&tensor == tensors.end() - 1) {
      operation.output_type = tensor.type;
      break;
    }
    const char* separator = &tensor == tensors.begin() ? "" : ";";
    operation.types.append(separator).append(tensor.type);
    operation.shapes += separator;
    for (int axis = 0; axis < tensor.shape.size(); ++axis) {
      operation.shapes.append(axis > 0 ? "," : "").append(std::to_string(tensor.shape[axis]));
    }
  }
  return operation;
}

}  // namespace nibblas
