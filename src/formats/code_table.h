#pragma once

#include <cstdint>

#include "formats/minifloat.h"
#include "nibblas/dtype.h"

namespace nibblas {

/// The values of one type's codes, all of which bfloat16 holds exactly.
struct CodeTable {
  const Minifloat* minifloat = nullptr;  ///< Null if the type is not one.
  uint16_t bfloat16[256] = {};
  /// The two bytes of the first 16, apart.
  alignas(16) uint8_t low[16] = {};
  alignas(16) uint8_t high[16] = {};
};

/// For the types from e2m1 to hif8, and for int8, which here means mxint8's codes.
const CodeTable& code_table(DType dtype);

}  // namespace nibblas
