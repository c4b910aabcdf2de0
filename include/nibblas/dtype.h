#pragma once

#include <cstdint>
#include <string_view>

namespace nibblas {

/// The type of one tensor element.
enum class DType : uint8_t {
  float32,
  bfloat16,
  float16,
  float64,
  e2m1,
  e1m2,
  e2m3,  ///< One byte each, in the low 6 bits.
  e3m2,  ///< Likewise.
  e4m3,  ///< The variant without infinities, "fn".
  e5m2,
  e8m0,
  hif4,        ///< HiFloat4's 4-bit codes.
  hif4_scale,  ///< Its 32-bit scale words.
  hif8,
  int4,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  complex64,
  complex128,
};

std::string_view name(DType dtype);

/// Takes a dtype's name or its usual other one, such as bf16 or float8_e4m3fn.
DType parse_dtype(std::string_view text);

/// The bits that one element takes in memory.
int storage_bits(DType dtype);

}  // namespace nibblas
