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

/// Rounds to nearest, ties to even. Every NaN becomes the positive quiet one.
template <DType kDType>
NIBBLAS_DEVICE uint32_t narrow(float x) {
  const uint32_t bits = x != x ? kFloat32NaN : bits_of(x);
  if constexpr (kDType == DType::float32) {
    return bits;
  } else if constexpr (kDType == DType::bfloat16) {
    return bits_of(round_mantissa(float_of(bits), 7)) >> 16;
  } else {
    constexpr Minifloat kType = kFloat16;
    const float capped = magnitude_of(x) < 65536 ? magnitude_of(x) : 65536;
    return x != x ? 0x7E00 : kType.encode_magnitude(capped) | (bits >> 16 & 0x8000);
  }
}

NIBBLAS_DEVICE float read_one(DType dtype, const void* from) {
  return dtype == DType::float32 ? read<float>(from) : widen(dtype, read<uint16_t>(from));
}

NIBBLAS_DEVICE void write_one(DType dtype, void* to, float x) {
  if (dtype == DType::float32) return write(to, narrow<DType::float32>(x));
  const uint32_t bits =
      dtype == DType::bfloat16 ? narrow<DType::bfloat16>(x) : narrow<DType::float16>(x);
  write(to, static_cast<uint16_t>(bits));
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
  constexpr int kPerWord = kDType == DType::float32 ? 1 : 2;
  Words<8 / kPerWord> words{};
  NIBBLAS_UNROLLED
  for (int i = 0; i < 8; ++i) words[i / kPerWord] |= narrow<kDType>(values[i]) << i % kPerWord * 16;
  write(to, words);
}

NIBBLAS_DEVICE void write_eight(DType dtype, void* to, const Eight& values) {
  if (dtype == DType::float32) return write_eight<DType::float32>(to, values);
  if (dtype == DType::bfloat16) return write_eight<DType::bfloat16>(to, values);
  write_eight<DType::float16>(to, values);
}

NIBBLAS_DEVICE int float_bytes(DType dtype) { return dtype == DType::float32 ? 4 : 2; }

}  // namespace nibblas::cuda
