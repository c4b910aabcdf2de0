// Reads any type of element, eight at a time, and any type of scale.
#pragma once

#include "cuda/kernels/dense.h"
#include "formats/block_formats.h"

namespace nibblas::cuda {

/// What multiplies the first and the last four of eight elements. Only hif4's differ.
struct Factors {
  float first = 1;
  float last = 1;

  NIBBLAS_DEVICE float of(int i) const { return i < 4 ? first : last; }
};

NIBBLAS_DEVICE uint32_t read_scale(DType type, const uint8_t* from, int64_t half_stride) {
  if (type != DType::hif4_scale) return read<uint8_t>(from);
  return read<uint16_t>(from) | uint32_t{read<uint16_t>(from + half_stride)} << 16;
}

NIBBLAS_DEVICE void write_scale(DType type, uint8_t* to, int64_t half_stride, uint32_t scale) {
  if (type != DType::hif4_scale) return write(to, static_cast<uint8_t>(scale));
  write(to, static_cast<uint16_t>(scale));
  write(to + half_stride, static_cast<uint16_t>(scale >> 16));
}

/// For the eight elements from index `k` along the blocked axis.
NIBBLAS_DEVICE Factors factors_of(DType type, uint32_t scale, int64_t k) {
  if (type != DType::hif4_scale) {
    const float factor = type == DType::e8m0 ? decode_e8m0(scale) : decode_e4m3(scale);
    return {factor, factor};
  }
  const int group = static_cast<int>(k & 63) / 4;
  const float base = hif4::base_scale(scale);
  return {base * float_of(bits_of(1) + hif4::doublings(scale, group)),
          base * float_of(bits_of(1) + hif4::doublings(scale, group + 1))};
}

/// Both 4-bit types have a bias of 1, so a code whose fields stand where a bfloat16's do is its
/// value over this, subnormals included.
inline constexpr float kNibbleUnit = 0x1p126F;

NIBBLAS_DEVICE bool is_zero_block(const Words<4>& nibbles) {
  return ((nibbles[0] | nibbles[1] | nibbles[2] | nibbles[3]) & 0x77777777) == 0;
}

struct Codec {
  DType dtype;
  int bits;
  Minifloat element = {};
  DType scale_dtype = DType::e8m0;
  int block_shift = 0;  ///< 0 if the elements are dense.

  /// Codes i and i + 4 of a word, as two bfloat16 in units of kNibbleUnit. One multiplication
  /// copies each code to where its magnitude belongs and to where its sign does.
  NIBBLAS_DEVICE uint32_t nibble_pair(uint32_t word, int i) const {
    const int shift = 7 - element.mantissa_bits;
    const uint32_t both = (word >> i / 2 * 8) & 0x000F000FU << i % 2 * 4;
    return both * ((0x1000U + (1U << shift)) >> i % 2 * 4) & (0x80008000U | 0x00070007U << shift);
  }

  NIBBLAS_DEVICE float decode_byte(uint32_t code) const {
    if (dtype == DType::int8) return static_cast<float>(static_cast<int8_t>(code)) * 0x1p-6F;
    const uint32_t magnitude = code & (element.sign_bit() - 1);
    const bool infinite = element.has_infinity && magnitude == element.largest_code + 1;
    const uint32_t value = magnitude <= element.largest_code
                               ? bits_of(element.decode_magnitude(magnitude))
                               : select(infinite, kFloat32Infinity, kFloat32NaN);
    return float_of(value | ((code & element.sign_bit()) != 0 ? 1U << 31 : 0));
  }

  /// Without their scale. They take `bits` bytes, and are aligned to that or to 16.
  NIBBLAS_DEVICE Eight read_eight(const uint8_t* from) const {
    if (block_shift == 0) return read_floats<8>(dtype, from);
    Eight values;
    if (bits == 4) {
      const auto word = read<uint32_t>(from);
      NIBBLAS_UNROLLED
      for (int i = 0; i < 4; ++i) {
        const uint32_t pair = nibble_pair(word, i);
        values[i] = float_of(pair << 16) * kNibbleUnit;
        values[i + 4] = float_of(pair & 0xFFFF0000) * kNibbleUnit;
      }
    } else {
      const auto words = read<Words<2>>(from);
      NIBBLAS_UNROLLED
      for (int i = 0; i < 8; ++i) values[i] = decode_byte(words[i / 4] >> i % 4 * 8);
    }
    return values;
  }
};

/// `format` is null for dense elements.
inline Codec make_codec(DType dtype, const BlockFormat* format) {
  if (format == nullptr) return {dtype, storage_bits(dtype)};
  return {dtype, storage_bits(dtype), format->element, format->scale_dtype,
          std::countr_zero(static_cast<unsigned>(format->block_size))};
}

}  // namespace nibblas::cuda
