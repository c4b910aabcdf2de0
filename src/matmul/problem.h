#pragma once

#include <cstdint>
#include <functional>

#include "core/integer.h"
#include "matmul/compute.h"
#include "matmul/source.h"
#include "nibblas/matmul.h"

namespace nibblas {

/// Float values for each row and column of a product. Strides count bytes, and may be 0.
template <class Byte>
struct Plane {
  Byte* data = nullptr;
  DType dtype = DType::float32;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  Byte* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
};

/// What becomes of a float32 sum once its global scales are applied, and where it goes.
struct Epilogue {
  Plane<const uint8_t> bias;
  Activation activation = Activation::none;
  Plane<const uint8_t> residual;
  Plane<uint8_t> out;
  /// If set, the thread that has stored these sums calls it, while they are still in its cache.
  const std::function<void(Range rows, Range columns)>* then = nullptr;
};

/// One product of two matrices, checked.
struct Problem {
  Source a;
  Source b;
  Compute compute = Compute::float32;
  Epilogue epilogue = {};

  int64_t m() const { return a.matrix.rows; }
  int64_t n() const { return b.matrix.rows; }
  int64_t k() const { return a.matrix.depth; }
};

/// A rectangle of one problem's output. It begins at multiples of 16.
struct Task {
  int64_t problem = 0;
  Range rows;
  Range columns;
};

/// Finished float32 sums of a rectangle. Their rows are padded to a multiple of 16.
struct Sums {
  Range rows;
  Range columns;
  float* values;
  int64_t pitch;
};

}  // namespace nibblas
