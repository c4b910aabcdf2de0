// The float64 side of a micro-tile. Every array here is [16][48].
#pragma once

#include <cstdint>

#include "matmul/geometry.h"
#include "nibblas/machine.h"

namespace nibblas {

/// The wide tier takes this many blocks at a time: 12 KiB of dot products.
inline constexpr int kWideBlocks = 4;

struct MicroSums {
  double* sums;
  /// The sum of the squares of every partial sum since rounding became possible, which bounds the
  /// error. Null before then.
  double* squares;
  int rows;
  int panels;
};

/// Integer micro-tiles, one per block, and the scale bytes [block][16] that go with them.
struct ScaledDots {
  const int32_t* dots;
  int blocks;
  const uint8_t* a_scales;
  const uint8_t* b_scales[kMicroPanels];
  int exponent;  ///< A dot product of 1 under two scale bytes of 0 means 2^exponent.
};

/// Adds the terms to the sums, or starts the sums with them. Without squares there is one block.
void accumulate(Isa isa, const ScaledDots& terms, bool start, const MicroSums& to);

/// The same for sums without squares, but it writes them rounded, and to `out` alone.
void add_and_round(Isa isa, const ScaledDots& terms, bool start, const MicroSums& from, float* out,
                   int64_t pitch);

void round_to_float(Isa isa, const MicroSums& from, float* to, int64_t pitch);

/// Sets one bit in open[panel][row] for each sum whose error, after at most `additions` roundings,
/// could change its float32 value.
void find_open_sums(Isa isa, const MicroSums& from, double additions,
                    uint16_t (&open)[kMicroPanels][kPanelRows]);

}  // namespace nibblas
