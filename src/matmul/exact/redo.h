#pragma once

#include <cstdint>

#include "matmul/exact/operands.h"
#include "matmul/exact/scratch.h"

namespace nibblas {

/// Computes again, in wide integers, the sums of one panel of A and one of B that have a bit in
/// open[row], and writes them to out[row * pitch + column].
void redo_sums(const ExactOperands& operands, Range rows, Range columns,
               const uint16_t (&open)[kPanelRows], const ExactScratch& scratch, float* out,
               int64_t pitch);

}  // namespace nibblas
