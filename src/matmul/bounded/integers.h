#pragma once

#include <cstdint>

#include "matmul/kernels/exact_kernel.h"
#include "matmul/source.h"

namespace nibblas {

/// The largest magnitude of the matrix's elements as whole multiples of one scale for each run, or
/// 0 if int8 cannot hold those.
int largest_int8(const Matrix& kind);

/// Expands packed panels to the int8 panels of kernels/run_kernel.h.
class IntegerExpander {
 public:
  IntegerExpander(Isa isa, const ExactKernel& dot, const Matrix& a, const Matrix& b, Side side);

  /// `depth` counts values, and is rounded up to whole runs.
  void operator()(const PackedPanels& from, int depth, void* to) const {
    expand_(*this, from, depth, static_cast<uint32_t*>(to));
  }

  uint8_t table[16];  ///< Each 4-bit code's integer, raised so that none is negative.
  int largest;
  int lowered_by;  ///< What is taken off a byte that was raised by `largest`.
  int b_raised_by;
  bool paired;
  float unit;  ///< The value of the integer 1 under a scale of 1.

 private:
  void (*expand_)(const IntegerExpander&, const PackedPanels&, int, uint32_t*);
};

}  // namespace nibblas
