// Checks that every operator makes on the views it is given.
#pragma once

#include <cstdint>
#include <string_view>

#include "nibblas/tensor.h"

namespace nibblas {

/// The addresses from a view's lowest byte to just past its highest.
struct Footprint {
  intptr_t begin = 0;
  intptr_t end = 0;

  bool overlaps(const Footprint& other) const { return begin < other.end && other.begin < end; }
};

/// Checks that the view can be walked, and says where it lies. `what` names it in errors.
Footprint check_view(const TensorView& view, std::string_view what);

/// The same for elements of any size, with strides that count them.
Footprint check_view(const void* data, int bits, const Dims& shape, const Dims& strides,
                     std::string_view what);

/// As check_view, and no two elements may share an address.
Footprint check_output(const MutableTensorView& view, std::string_view what);

void check_disjoint(const Footprint& output, const Footprint& input, std::string_view input_name);

void check_same_shape(const Dims& x, const Dims& out);

/// Whether the view is laid out row-major, whatever the strides of its unit axes.
bool is_contiguous(const TensorView& view);

inline bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16 || dtype == DType::float16;
}

/// Requires is_float.
void check_float(DType dtype, std::string_view what);

}  // namespace nibblas
