// Kernels that multiply a few rows by B's packed panels, with no expanded copy of B. They give the
// bits of the run kernel of the same type.
#pragma once

#include "matmul/bounded/integers.h"
#include "matmul/compute.h"
#include "matmul/packed.h"
#include "matmul/prefetch.h"

namespace nibblas {

struct DirectShape {
  int rows = 0;  ///< 0 if expanding B first is faster.
  int panels = 1;
};

/// Of the kernel that takes this many rows.
DirectShape direct_shape(Isa isa, Compute compute, const Matrix& b_kind, int64_t rows);

struct DirectTile {
  const void* a;  ///< As arranged.
  int rows;
  const Matrix& b_kind;
  PackedPanels b[kMicroPanels];  ///< As many as the kernel takes. At the edge, some are repeats.
  int blocks;
  int run;
};

struct DirectKernel {
  /// Adds the products to sums[row][48], and takes one step of `prefetch` for each block.
  void (*multiply)(const DirectTile& tile, float* sums, Prefetch& prefetch);
  /// Takes the rows out of some lines of an expanded panel of A.
  void (*arrange)(const DirectKernel& kernel, const Matrix& b_kind, const uint32_t* lines,
                  int count, void* to);
  int rows;
  int block_bytes;  ///< Of arranged A. At most 1 KiB.
};

/// An `arrange` that leaves [line][kRows] words.
template <int kRows>
void keep_rows(const DirectKernel&, const Matrix&, const uint32_t* lines, int count, void* to) {
  for (int64_t line = 0; line < count; ++line) {
    std::memcpy(static_cast<uint32_t*>(to) + line * kRows, lines + line * kPanelRows, 4 * kRows);
  }
}

// These two are for the products that direct_shape() gives rows.
DirectKernel direct_float_kernel(Isa isa, Compute compute, const Matrix& a, const Matrix& b);
DirectKernel direct_integer_kernel(Isa isa, const Matrix& a, const Matrix& b);

}  // namespace nibblas
