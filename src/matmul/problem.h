#pragma once

#include <cstdint>

#include "core/integer.h"
#include "matmul/source.h"
#include "nibblas/dtype.h"

namespace nibblas {

/// What becomes of a float32 sum, and where it goes. Strides count elements.
struct Epilogue {
  const void* bias = nullptr;
  DType bias_dtype = DType::float32;
  int64_t bias_stride = 1;

  void* out = nullptr;
  DType out_dtype = DType::float32;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// One product of two matrices, checked.
struct Problem {
  Source a;
  Source b;
  Epilogue epilogue;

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

}  // namespace nibblas
