// float32, bfloat16 and float16 memory to and from registers, singly or eight at a time.
#pragma once

#include "cuda/kernels/simt.h"
#include "formats/scale_rules.h"
#include "nibblas/dtype.h"

namespace nibblas::cuda {

using Eight = Floats<8>;

NIBBLAS_DEVICE uint32_t magnitude_bits(float x) { return bits_of(x) & kFloat32Magnitude; }
NIBBLAS_DEVICE float magnitude_of(float x) { return float_of(magnitude_bits(x)); }
NIBBLAS_DEVICE bool is_finite(float x) { return magnitude_bits(x) < kFloat32Infinity; }

NIBBLAS_DEVICE float widen(DType dtype, uint32_t bits) {
  return dtype == DType::bfloat16 ? float_of(bits << 16) : widen_float16(bits & 0xFFFF);
}

/// Every NaN becomes the positive quiet one.
NIBBLAS_DEVICE uint32_t settled_bits(float x) { return x != x ? kFloat32NaN : bits_of(x); }

/// The same for two floats, rounded to bfloat16 or float16.
NIBBLAS_DEVICE uint32_t narrow_pair(DType dtype, float low, float high) {
  return least_pairs(round_pair(dtype, low, high),
                     dtype == DType::bfloat16 ? 0x7FC07FC0 : 0x7E007E00);
}

NIBBLAS_DEVICE float read_one(DType dtype, const void* from) {
  return dtype == DType::float32 ? read<float>(from) : widen(dtype, read<uint16_t>(from));
}

NIBBLAS_DEVICE void write_one(DType dtype, void* to, float x) {
  if (dtype == DType::float32) return write(to, settled_bits(x));
  write(to, static_cast<uint16_t>(narrow_pair(dtype, x, 0)));
}

/// The address is a multiple of 16, and kCount of 8.
template <int kCount>
NIBBLAS_DEVICE Floats<kCount> read_floats(DType dtype, const void* from) {
  if (dtype == DType::float32) return read<Floats<kCount>>(from);
  const auto pairs = read<Words<kCount / 2>>(from);
  Floats<kCount> values;
  if (dtype == DType::bfloat16) {
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) values[i] = widen(DType::bfloat16, pairs[i / 2] >> i % 2 * 16);
  } else {
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) values[i] = widen(DType::float16, pairs[i / 2] >> i % 2 * 16);
  }
  return values;
}

template <DType kDType>
NIBBLAS_DEVICE void write_eight(void* to, const Eight& values) {
  Words<kDType == DType::float32 ? 8 : 4> words;
  NIBBLAS_UNROLLED
  for (int i = 0; i < 8; ++i) {
    if constexpr (kDType == DType::float32) {
      words[i] = settled_bits(values[i]);
    } else if (i % 2 == 0) {
      words[i / 2] = narrow_pair(kDType, values[i], values[i + 1]);
    }
  }
  write(to, words);
}

NIBBLAS_DEVICE void write_eight(DType dtype, void* to, const Eight& values) {
  if (dtype == DType::float32) return write_eight<DType::float32>(to, values);
  if (dtype == DType::bfloat16) return write_eight<DType::bfloat16>(to, values);
  write_eight<DType::float16>(to, values);
}

NIBBLAS_DEVICE int float_bytes(DType dtype) { return dtype == DType::float32 ? 4 : 2; }

}  // namespace nibblas::cuda
