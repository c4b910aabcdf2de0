#pragma once

#include <cstdint>
#include <vector>

#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// An element misses if |actual - expected| > atol + rtol x |expected|. NaN equals NaN, an
/// infinity equals only itself, and -0 equals +0.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  double max_error_ratio = 0;  ///< The share of the elements that may miss.
};

/// The rule of Ascend's MXFP4 sample.
inline constexpr Tolerance kAscendTolerance{1e-3, 1e-3, 1e-3};

struct Miss {
  Dims position;
  double expected;
  double actual;
};

struct Comparison {
  bool passed = true;
  int64_t elements = 0;
  int64_t misses = 0;
  double largest_error = 0;  ///< Among the elements where both values are finite.
  std::vector<Miss> first_misses;
};

/// Compares two tensors of one shape, and lists up to `listed` misses in row-major order.
Comparison compare(const TensorView& actual, const TensorView& expected,
                   const Tolerance& tolerance = {}, int64_t listed = 10,
                   const Context& context = {});

}  // namespace nibblas
