#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/memory.h"
#include "formats/minifloat.h"
#include "nibblas/dtype.h"

namespace nibblas {

/// Calls visit with a type whose `value` is `dtype`: float32, bfloat16 or float16.
template <class Visit>
[[gnu::always_inline]] inline void with_float_dtype(DType dtype, Visit visit) {
  if (dtype == DType::float32) return visit(std::integral_constant<DType, DType::float32>());
  if (dtype == DType::bfloat16) return visit(std::integral_constant<DType, DType::bfloat16>());
  visit(std::integral_constant<DType, DType::float16>());
}

/// Element `offset` of float32, bfloat16 or float16 data.
inline float load_float(const void* data, DType dtype, int64_t offset) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  if (dtype == DType::float32) return load<float>(bytes + 4 * offset);
  const uint32_t bits = load<uint16_t>(bytes + 2 * offset);
  if (dtype == DType::bfloat16) return std::bit_cast<float>(bits << 16);
  return static_cast<float>(kFloat16.decode(bits));
}

}  // namespace nibblas
