// Quantizes one block slowly, by searching a list of values in float64. It shares no code or table
// with the library.
#pragma once

#include <cstdint>
#include <vector>

#include "nibblas/quantize.h"

namespace reference {

struct Block {
  std::vector<uint8_t> codes;
  uint32_t scale = 0;
};

/// The default recipe of each format. `global` is for nvfp4.
Block quantize_block(const std::vector<float>& values, nibblas::Format format,
                     nibblas::ScaleRule rule, nibblas::Rounding rounding, float global);

float decode(nibblas::Format format, uint8_t code, uint32_t scale, int index_in_block,
             float global);

}  // namespace reference
