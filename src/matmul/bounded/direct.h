// Kernels that multiply a few rows by B's packed panels, with no expanded copy of B. They give the
// bits of the run kernel of the same type.
#pragma once

#include <initializer_list>

#include "matmul/packed.h"
#include "matmul/prefetch.h"

namespace nibblas {

struct DirectTile {
  const void* a;  ///< As arranged.
  int rows;
  const Matrix& b_kind;
  PackedPanels b;  ///< One panel.
  int blocks;
  int run_blocks;
};

struct DirectKernel {
  /// Adds the products to sums[row][48], and takes one step of `prefetch` for each block.
  void (*multiply)(const DirectTile& tile, float* sums, Prefetch& prefetch);
  /// Takes the rows out of one block of an expanded panel of A.
  void (*arrange)(const DirectKernel& kernel, const Matrix& b_kind, const uint32_t* lines,
                  void* to);
  int rows;
  int block_bytes;  ///< Of arranged A. At most 1 KiB.
};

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

/// For every instruction set but Isa::portable. `type` is that of the run kernel.
DirectKernel direct_kernel(Isa isa, const Matrix& a, const Matrix& b, DType type);

}  // namespace nibblas
