#pragma once

#include "core/integer.h"
#include "matmul/problem.h"
#include "nibblas/machine.h"

namespace nibblas {

/// Fills `bias`, which is padded to a multiple of 16, with the bias of these columns, or with -0,
/// the one value whose addition changes nothing.
void load_bias(const Epilogue& epilogue, Range columns, float* bias);

/// Finishes float32 sums, whose rows are `pitch` apart and padded to a multiple of 16, and stores
/// them in the output.
void run_epilogue(Isa isa, const Epilogue& epilogue, Range rows, Range columns, const float* sums,
                  int64_t pitch, const float* bias);

}  // namespace nibblas
