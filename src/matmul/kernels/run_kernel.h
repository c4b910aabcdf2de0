// What the kernels that sum in floating point read and provide.
//
// K is cut into runs. A kernel sums a run's products in order, starting from zero, and then adds
// that to the element's total. run_length() in compute.h gives their length.
//
//   float32   [block][32 lines][16 rows] float
//   float64   [block][32][16 rows] double
//   bfloat16  [block][16 lines][16 rows] pair: of each 8 values, line j holds j and j + 4
//   int8      [run][4, 8 or 16 lines, scale line, correction line][16 rows]
//
// Of each 8 int8 values, one line holds the even ones and the next the odd ones. A's are signed. On
// x86, B's are raised to be unsigned, and A's correction, minus that amount times the sum of the
// run, starts each accumulator. A run's integer sum times B's float32
// scale is exact. In runs of 32 one scale is a power of two, and A's is stored without the
// exponent's bias, so that adding their bits multiplies them.
#pragma once

#include <cstdint>

#include "matmul/geometry.h"
#include "matmul/prefetch.h"

namespace nibblas {

struct RunTile {
  const uint8_t* a;
  const uint8_t* b;  ///< The first panel.
  int64_t b_pitch;   ///< Bytes from one panel to the next.
  int rows;          ///< Of A. A kernel may round them up, to at most 16.
  int panels;        ///< Of B.
  int depth;         ///< A kernel may round it up, to a multiple of 8 or to whole int8 runs.
  int run;           ///< Its length.
};

/// Where a micro-tile's totals come from and go to. They may stay in one place.
struct RunTotals {
  const void* from;  ///< [16][48], or null for zeros.
  void* to;
  int64_t pitch;  ///< Of `to`, in elements.
};

struct RunKernel {
  /// Adds the products to the totals, and takes one step of `prefetch` for each block.
  void (*multiply)(const RunTile& tile, const RunTotals& totals, Prefetch& prefetch) = nullptr;
  int block_bytes = 0;                       ///< Of a panel.
  double (*spin)(int64_t rounds) = nullptr;  ///< As ExactKernel's.
};

}  // namespace nibblas
