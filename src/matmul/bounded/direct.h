#pragma once

#include <initializer_list>

#include "matmul/packed.h"
#include "matmul/prefetch.h"

namespace nibblas {

/// Adds the products of a few rows and one packed panel to sums[row][48], with the bits that the
/// run kernel of the same type gives. `a` is a panel of that type whose lines hold only
/// direct_height() rows. It takes one step of `prefetch` for each block.
using MultiplyDirectly = void (*)(const uint32_t* a, const Matrix& b_kind, const PackedPanels& b,
                                  int blocks, int run_blocks, float* sums, Prefetch& prefetch);

/// The length of a floating-point kernel's runs.
inline int run_blocks(const Matrix& a, const Matrix& b) {
  return a.is_mxfp4() || b.is_mxfp4() ? 1 : 2;
}

/// The rows of the kernel that takes this many, or 0 if expanding B first is faster.
inline int direct_height(const Matrix& b_kind, int64_t rows) {
  for (const int height : {1, 2, 4, 8}) {
    if (rows <= height && (b_kind.is_mxfp4() || height == 1 || height == 4)) return height;
  }
  return 0;
}

/// For every instruction set but Isa::portable.
MultiplyDirectly direct_kernel(Isa isa, const Matrix& b_kind, DType type, int64_t rows);

}  // namespace nibblas
