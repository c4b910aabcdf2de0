#pragma once

#include <cstdint>

#include "core/memory.h"
#include "matmul/exact/tiers.h"
#include "matmul/kernels/exact_kernel.h"
#include "matmul/packed.h"
#include "matmul/source.h"

namespace nibblas {

/// One packed panel over one K panel, as the kernels read it.
struct ExpandedPanel {
  Int8Panel int8;
  /// [block][16]: the scale byte that goes with the integers in `int8.lines`.
  uint8_t* scales;
  /// Each row's smallest and largest scale byte; 255 and 0 if it has only zero blocks.
  uint8_t lowest[kPanelRows];
  uint8_t highest[kPanelRows];

  BlockSet shifted;
  RowBounds bounds;  ///< Without the running span.

  static ExpandedPanel take(Arena& arena, int64_t blocks) {
    const int64_t even = round_up(blocks, 2);
    ExpandedPanel panel{};
    panel.int8.lines = arena.take<uint32_t>(even * 8 * kPanelRows);
    panel.int8.terms = arena.take<uint32_t>(even * 2 * kPanelRows);
    panel.int8.total_correction = arena.take<uint32_t>(kPanelRows);
    panel.scales = arena.take<uint8_t>(even * kPanelRows);
    return panel;
  }
};

/// Expands the first panel of one operand's packed slabs.
class Expander {
 public:
  Expander(Isa isa, const ExactKernel& kernel, const Minifloat& element, Side side);

  void operator()(const PackedPanels& from, int blocks, ExpandedPanel& to) const {
    expand_(*this, from, blocks, to);
  }

  const uint8_t* raised;  ///< As raised_integers().
  int largest;
  uint8_t a_bias;

 private:
  void (*expand_)(const Expander&, const PackedPanels&, int, ExpandedPanel&);
};

}  // namespace nibblas
