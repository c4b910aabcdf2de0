// What the fuzzers of tilings do with one that a parser has accepted.
#pragma once

#include "nibblas/matmul.h"
#include "nibblas/tuning_table.h"
#include "support.h"

namespace nibblas::fuzz {

std::string tiling_text(Choices& choices);

/// The key of the small MXFP4 product below.
TuningKey product_key();

/// It must give the bits of the default tiling, or be refused.
void multiply_with(const std::optional<Tiling>& tiling, TuningTable& table);

}  // namespace nibblas::fuzz
