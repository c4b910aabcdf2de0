// What the exact MXFP4 kernel reads and provides.
//
// A panel is 16 rows of int8 values over one stretch of K. Each line of it holds 4 bytes per row:
//
//   lines  [unit][8 or 16 lines][16 rows] uint32
//   terms  [unit][factor line, correction line][16 rows] uint32
//
// A kernel that sums 4 products into an int32 lane has one block per unit. Its factor is how far
// that block's dot product must be shifted left. It is mostly 0, since the values take in as much
// of their scale as int8 has room for.
//
// A `paired` kernel sums 2 products into each of two int16 lanes. Its unit is two blocks, one per
// int16 lane, so that one multiply-add by a pair of factors (powers of two) scales and widens both.
//
// x86 multiplies unsigned by signed bytes, so A's bytes carry `a_bias`. B's correction, minus the
// bias times the sum of the block, starts each accumulator; lanes wrap, so only the true sum must
// fit. Within a block the order of k is arbitrary, but the same in A and B.
#pragma once

#include <cstdint>

#include "matmul/geometry.h"
#include "matmul/prefetch.h"

namespace nibblas {

struct Int8Panel {
  uint32_t* lines;
  uint32_t* terms;
  uint32_t* total_correction;  ///< One line: the corrections of all blocks, summed.
};

/// One bit for each block of a K panel.
struct BlockSet {
  uint64_t words[kMaxTileDepth / kBlock / 64] = {};
};

struct MicroTile {
  Int8Panel a;
  Int8Panel b[kMicroPanels];
  int rows;               ///< Of A. A kernel may round them up, to at most 16.
  int panels;             ///< Of B.
  BlockSet shifted = {};  ///< The blocks that have a factor in any row. A paired kernel ignores it.
};

struct ExactKernel {
  bool paired;
  uint8_t a_bias;

  /// Writes the micro-tile's dot products over `blocks` blocks to sums[16][48]. Meanwhile it takes
  /// one step of `prefetch` for each block, and fetches the float64 micro-tile at `next`.
  void (*multiply)(const MicroTile& tile, int blocks, int32_t* sums, Prefetch& prefetch,
                   const double* next);

  /// Writes each block's own dot products to dots[block - first][16][48]. If paired, `first` is
  /// even and `blocks` is rounded up to even.
  void (*block_dots)(const MicroTile& tile, int first, int blocks, int32_t* dots);

  /// Runs the dot product on registers alone, and returns how many operations that was.
  double (*spin)(int64_t rounds);
};

}  // namespace nibblas
