// Each thread holds 16 neighbours of one line in registers, so a block is 1, 2 or 4 neighbouring
// lanes, and the input is read once. The steps are those of quantize/encode.cpp. Each option is
// decided outside the loop over the elements.
#pragma once

#include "cuda/kernels/lines.h"
#include "quantize/recipe.h"

namespace nibblas::cuda {

struct Quantize : KernelShape {
  static constexpr int kCount = 16;
  using Values = Floats<kCount>;
  using Codes = Words<kCount>;

  Lines lines;
  Recipe recipe;  ///< Its pointers are the host's.
  float largest_element;
  /// Whether to encode under the MX scales that the output already holds.
  bool keeps_scales = false;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t line = thread.number();
    const int64_t k = take_digit(line, lines.length / kCount) * kCount;
    // Threads past the end repeat line 0, because the whole warp takes part in each shuffle.
    const bool writes = line < lines.count;
    const Lines::Place at = lines.locate(writes ? line : 0, k);
    Values values = read_floats<kCount>(lines.dense_dtype, at.dense);

    const uint32_t own = settle(values);
    const uint32_t largest = largest_among(lanes(), own);
    const bool poisoned = keeps_scales ? read<uint8_t>(at.scale) == kE8M0NaN : largest == kPoison;
    const Scale scale = choose_scale(poisoned ? 0 : float_of(largest), values, at, k);
    const Codes codes = encode(values, apply(values, scale));
    if (!writes) return;
    write_codes(at.codes, codes, poisoned ? 0 : ~0U);
    if (keeps_scales || thread.index % lanes() != 0) return;
    const DType type = lines.codec.scale_dtype;
    const uint32_t nan = type == DType::e4m3 ? 0x7F : 0xFF;
    write_scale(type, at.scale, lines.scale_half_stride, poisoned ? nan : scale.stored);
  }

 private:
  static constexpr uint32_t kPoison = ~0U;

  struct Scale {
    uint32_t stored;
    float factors[kCount / 4];
  };

  NIBBLAS_DEVICE int lanes() const { return (1 << lines.codec.block_shift) / kCount; }

  /// Makes any NaN zero or positive. Returns the bits of the largest magnitude, or kPoison.
  NIBBLAS_DEVICE uint32_t settle(Values& values) const {
    uint32_t largest = 0;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) largest = std::max(largest, magnitude_bits(values[i]));
    if (largest < kFloat32Infinity) return largest;

    if (largest > kFloat32Infinity && recipe.nan == NaNRule::poisons_block) return kPoison;
    largest = 0;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) {
      if (values[i] == values[i]) {
        largest = std::max(largest, magnitude_bits(values[i]));
      } else {
        values[i] = float_of(recipe.nan == NaNRule::becomes_zero ? 0 : kFloat32NaN);
      }
    }
    return largest == kFloat32Infinity && !recipe.infinity_saturates ? kPoison : largest;
  }

  NIBBLAS_DEVICE Scale choose_scale(float largest, const Values& values, const Lines::Place& at,
                                    int64_t k) const {
    if (lines.codec.scale_dtype == DType::hif4_scale)
      return choose_hif4(largest, values, static_cast<int>(k & 63) / 4);
    if (lines.codec.scale_dtype == DType::e8m0) {
      const float raised = largest > 0 && largest < recipe.min_amax ? recipe.min_amax : largest;
      const uint32_t byte = keeps_scales ? read<uint8_t>(at.scale) : recipe.mx.scale(raised);
      const float factor = recipe.mx.factor(byte);
      return {byte, {factor, factor, factor, factor}};
    }
    const auto global = read<float>(at.global);
    const uint32_t byte = recipe.nvfp4.scale(largest, global);
    const float factor = recipe.scaling == Scaling::divide
                             ? Nvfp4ScaleRule::element_divisor(byte, global)
                             : Nvfp4ScaleRule::element_factor(byte, global);
    return {byte, {factor, factor, factor, factor}};
  }

  /// `first` is the number of this thread's first group of four.
  NIBBLAS_DEVICE Scale choose_hif4(float largest, const Values& values, int first) const {
    constexpr uint32_t kBinade = 1 << 23;
    const float rounded = round_mantissa(largest < 0x1p100F ? largest : 0x1p100F, 7);
    uint32_t word =
        hif4::base_byte(recipe.scaling == Scaling::multiply_in_bfloat16 ? rounded : largest);
    const uint32_t limit = bits_of(recipe.hif4_limits.under(word));
    const uint32_t reciprocal = bits_of(hif4::reciprocal(word));
    uint32_t fours[kCount / 4] = {};
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i)
      fours[i / 4] = std::max(fours[i / 4], magnitude_bits(values[i]));

    Scale scale;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount / 4; ++i) {
      const uint32_t by_eight = std::max(fours[i], fours[i ^ 1]) >= limit ? 1 : 0;
      const uint32_t by_four = fours[i] >= limit - kBinade + by_eight * kBinade ? 1 : 0;
      word |= by_eight << (8 + (first + i) / 2) | by_four << (16 + first + i);
      scale.factors[i] = float_of(reciprocal - (by_eight + by_four) * kBinade);
    }
    word |= shuffle_xor(word, 1);
    scale.stored = word | shuffle_xor(word, 2);
    return scale;
  }

  template <class Apply>
  static NIBBLAS_DEVICE Values each(const Values& values, const Scale& scale, Apply apply) {
    Values scaled;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) scaled[i] = apply(values[i], scale.factors[i / 4]);
    return scaled;
  }

  NIBBLAS_DEVICE Values apply(const Values& values, const Scale& scale) const {
    const auto signed_as = [](float x, float magnitude) {
      return float_of(bits_of(magnitude) | (bits_of(x) & ~kFloat32Magnitude));
    };
    switch (recipe.scaling) {
      case Scaling::multiply: return each(values, scale, [](float x, float by) { return x * by; });
      case Scaling::divide:
        return each(values, scale, [](float x, float by) { return x / by + 0; });
      case Scaling::multiply_in_bfloat16:
        return each(values, scale, [=](float x, float by) {
          return signed_as(x, round_mantissa(round_mantissa(magnitude_of(x), 7) * by, 7));
        });
      default:
        return each(values, scale, [=](float x, float by) {
          const uint32_t capped = std::min(magnitude_bits(x), bits_of(0x1p64F));
          return signed_as(x, multiply_to_odd(float_of(capped), by));
        });
    }
  }

  NIBBLAS_DEVICE float saturated(float x) const {
    return float_of(std::min(magnitude_bits(x), bits_of(largest_element)));
  }

  /// Rounds a magnitude up when it is more than `threshold` of a step above a code.
  NIBBLAS_DEVICE uint32_t by_threshold(float magnitude, float threshold) const {
    const Minifloat& type = lines.codec.element;
    const int lowest = 128 - type.bias;
    const int exponent = std::max(static_cast<int>(bits_of(magnitude) >> 23), lowest);
    const float position = magnitude * float_of((254 + type.mantissa_bits - exponent) << 23);
    const auto below = static_cast<int>(position);
    const int up = position - static_cast<float>(below) > threshold ? 1 : 0;
    return ((exponent - lowest) << type.mantissa_bits) + below + up;
  }

  NIBBLAS_DEVICE Codes encode(const Values& values, const Values& scaled) const {
    const Minifloat& type = lines.codec.element;
    const uint32_t sign = type.sign_bit();
    Codes codes;
    if (!recipe.rounding.has_value()) {
      NIBBLAS_UNROLLED
      for (int i = 0; i < kCount; ++i)
        codes[i] = type.encode_magnitude(saturated(scaled[i])) + (bits_of(scaled[i]) >> 31) * sign;
    } else {
      const RoundUpAbove above = *recipe.rounding;
      NIBBLAS_UNROLLED
      for (int i = 0; i < kCount; ++i) {
        // A negative value must not underflow to zero on its way to being rounded down.
        const bool negative = values[i] < 0;
        const float kept = negative && scaled[i] > -0x1p-100F ? -0x1p-100F : scaled[i];
        codes[i] = by_threshold(saturated(kept), negative ? above.negative : above.positive) +
                   (bits_of(kept) >> 31) * sign;
      }
    }
    if (lines.codec.dtype == DType::int8) {
      NIBBLAS_UNROLLED
      for (int i = 0; i < kCount; ++i)
        codes[i] = codes[i] >= sign ? (sign - codes[i]) & 0xFF : codes[i];
    } else if (recipe.unsigned_zero) {
      NIBBLAS_UNROLLED
      for (int i = 0; i < kCount; ++i) codes[i] = codes[i] == sign ? 0 : codes[i];
    }
    return codes;
  }

  template <int kBits>
  static NIBBLAS_DEVICE void write_packed(uint8_t* to, const Codes& codes, uint32_t mask) {
    constexpr int kPerWord = 32 / kBits;
    Words<kCount / kPerWord> words{};
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount; ++i) words[i / kPerWord] += codes[i] << i % kPerWord * kBits;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kCount / kPerWord; ++i) words[i] &= mask;
    write(to, words);
  }

  NIBBLAS_DEVICE void write_codes(uint8_t* to, const Codes& codes, uint32_t mask) const {
    lines.codec.bits == 4 ? write_packed<4>(to, codes, mask) : write_packed<8>(to, codes, mask);
  }
};

/// A thread gives one run of MX blocks the largest of their scale bytes, for `block_size`.
struct ShareScales : KernelShape {
  Lines lines;
  int run_blocks;
  int64_t runs;  ///< In each line.

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t line = thread.number();
    const int64_t first = take_digit(line, runs) * run_blocks;
    if (line >= lines.count) return;
    const int64_t end = std::min(first + run_blocks, lines.length >> lines.codec.block_shift);
    uint8_t* scales = lines.locate(line, 0).scale;
    uint8_t largest = 0;
    for (int64_t i = first; i < end; ++i)
      largest = std::max(largest, read<uint8_t>(scales + lines.blocks.offset(i)));
    for (int64_t i = first; i < end; ++i) write(scales + lines.blocks.offset(i), largest);
  }
};

}  // namespace nibblas::cuda
