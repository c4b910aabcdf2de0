// A few rows of short floats times MXFP4 on AVX2, where decoding to float32 is the bottleneck.
//
// A block of bfloat16 values is nearly always 32 small integers times one power of two. Then no
// step of its float32 run can round, so its integer dot product gives the same bits. The integers
// are split into two or three signed bytes, their digits, and each meets B's codes as int8 does in
// kernels/run_kernel.h. Any other block takes the float32 kernel.
//
//   A  [block][row] DigitBlock
#pragma once

#include <cstring>

#include "matmul/exact/tiers.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::N_AVX2 {

inline constexpr int kMostDigits = 3;
static_assert(kRowLanes == 8 && kPanelRows == 16);

struct DigitBlock {
  float values[kBlock];
  uint32_t digits[kGroups][2][4];  ///< [group][even or odd values][place]
  uint32_t corrections[4];         ///< [place], for the two halves of a lane.
  float unit;                      ///< What a product of the integers 1 and 1 means.
  int count;                       ///< Of digits, or 0 if a sum could round.
};

/// The largest power of two that divides every value, or 0 if one is far out of the ordinary range.
HWY_INLINE float common_unit(const FloatVec (&values)[kGroups]) {
  const Ints d;
  auto lowest = hn::Set(d, 127 + 60);
  auto highest = hn::Zero(d);
  for (const FloatVec& value : values) {
    const auto bits = hn::BitCast(d, hn::Abs(value));
    const auto significand = hn::Or(bits, hn::Set(d, 1 << 23));
    const FloatVec last_bit = hn::ConvertTo(Floats(), hn::And(significand, hn::Neg(significand)));
    const auto field =
        hn::Add(hn::ShiftRight<23>(bits), hn::ShiftRight<23>(hn::BitCast(d, last_bit)));
    lowest = hn::IfThenElse(hn::Eq(bits, hn::Zero(d)), lowest,
                            hn::Min(lowest, hn::Sub(field, hn::Set(d, 150))));
    highest = hn::Max(highest, hn::ShiftRight<23>(bits));
  }
  const int field = hn::GetLane(hn::MinOfLanes(d, lowest));
  const bool ordinary = field >= 127 - 80 && hn::AllFalse(d, hn::Gt(highest, hn::Set(d, 127 + 60)));
  return ordinary ? float_of(field << 23) : 0;
}

/// Each 16 bytes become the digits of four integers, place by place: the even ones, then the odd.
HWY_INLINE __m256i to_digits(hn::Vec<Ints> integers) {
  HWY_ALIGN static constexpr int32_t kEvenFirst[] = {0, 2, 4, 6, 1, 3, 5, 7};
  HWY_ALIGN static constexpr uint8_t kByPlace[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                   2, 6, 10, 14, 3, 7, 11, 15};
  // With 128 added to each digit, they are the number's bytes.
  const auto offset = hn::Set(Ints(), 0x808080);
  const auto digits = hn::TableLookupLanes(hn::Xor(hn::Add(integers, offset), offset),
                                           hn::SetTableIndices(Ints(), kEvenFirst));
  return hn::TableLookupBytes(hn::BitCast(Bytes(), digits), hn::LoadDup128(Bytes(), kByPlace)).raw;
}

inline void split_into_digits(const Minifloat& b_element, const FloatVec (&values)[kGroups],
                              DigitBlock& block) {
  const Ints d;
  const int largest = raised_integers(b_element)[0];
  const float unit = common_unit(values);
  block.count = 0;
  if (unit == 0) return;

  auto total = hn::Zero(d);
  auto most = hn::Zero(d);
  __m256i raised = _mm256_setzero_si256();
  for (int group = 0; group < kGroups; ++group) {
    const FloatVec scaled = hn::Mul(values[group], hn::Set(Floats(), 1 / unit));
    const auto size = hn::ConvertTo(d, hn::Min(hn::Abs(scaled), hn::Set(Floats(), 0x1p24F)));
    total = hn::Add(total, size);
    most = hn::Max(most, size);
    const __m256i digits = to_digits(hn::ConvertTo(d, scaled));
    std::memcpy(block.digits[group], &digits, sizeof digits);
    raised = _mm256_sub_epi16(raised, _mm256_maddubs_epi16(hn::Set(Bytes(), largest).raw, digits));
  }
  if (hn::GetLane(hn::SumOfLanes(d, total)) > (1 << 24) / largest) return;

  const __m128i corrections =
      _mm_add_epi16(_mm256_castsi256_si128(raised), _mm256_extracti128_si256(raised, 1));
  std::memcpy(block.corrections, &corrections, sizeof corrections);
  block.count = hn::AllFalse(d, hn::Gt(most, hn::Set(d, 127 * 256 + 127))) ? 2 : kMostDigits;
  block.unit = unit * static_cast<float>(power_of_two(b_element.unit_exponent()));
}

/// `FloatKernel` is the float32 kernel for one row.
template <class FloatKernel>
class DigitKernel {
 public:
  static DirectKernel make(int rows) {
    return {multiply, arrange, rows, static_cast<int>(rows * sizeof(DigitBlock))};
  }

 private:
  static void arrange(const DirectKernel& kernel, const Matrix& b_kind, const uint32_t* lines,
                      int count, void* to) {
    auto* block = static_cast<DigitBlock*>(to);
    for (int line = 0; line < count; line += kBlock) {
      for (int row = 0; row < kernel.rows; ++row, ++block) {
        FloatVec values[kGroups];
        for (int group = 0; group < kGroups; ++group) {
          const auto column = hn::ShiftLeft<4>(hn::Iota(Ints(), line + 8 * group));
          values[group] = as_floats(hn::GatherIndex(Words(), lines + row, column));
          hn::StoreU(values[group], Floats(), block->values + 8 * group);
        }
        split_into_digits(b_kind.format->element, values, *block);
      }
    }
  }

  static void multiply(const DirectTile& shared_tile, float* sums, Prefetch& shared) {
    const DirectTile tile = shared_tile;  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const UnscaledReader reader(tile.b_kind);
    const auto table = hn::LoadDup128(Bytes(), raised_integers(tile.b_kind.format->element).data());
    const auto* a = static_cast<const DigitBlock*>(tile.a);
    for (int block = 0; block < tile.blocks; ++block) {
      prefetch.step();
      const BlockLanes at{tile.b[0], block, 0};
      for (int64_t row = 0; row < tile.rows; ++row, ++a) {
        float* totals = sums + row * kMicroColumns;
        if (a->count == 2) {
          add_block<2>(*a, table, at, totals);
        } else if (a->count == kMostDigits) {
          add_block<kMostDigits>(*a, table, at, totals);
        } else {
          FloatKernel::template add_runs<1>(a->values, reader, at, 1, totals, [](int) {});
        }
      }
    }
    shared = prefetch;
  }

  template <int kDigits>
  static HWY_INLINE void add_block(const DigitBlock& a, hn::Vec<Bytes> table, const BlockLanes& at,
                                   float* totals) {
    __m256i sums[2][kDigits];
    NIBBLAS_UNROLL
    for (int i = 0; i < kDigits; ++i) sums[0][i] = sums[1][i] = splat(a.corrections[i]).raw;
    NIBBLAS_UNROLL
    for (int line = 0; line < 2 * kGroups; ++line) {
      __m256i codes[2];
      NIBBLAS_UNROLL
      for (int half = 0; half < 2; ++half) {
        codes[half] = look_up_nibbles(table, at.moved(0, half).line<4>(line / 2), line % 2).raw;
      }
      NIBBLAS_UNROLL
      for (int i = 0; i < 2 * kDigits; ++i) {
        __m256i& sum = sums[i % 2][i / 2];
        const __m256i digits = splat(a.digits[line / 2][line % 2][i / 2]).raw;
        sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(codes[i % 2], digits));
        asm volatile("" : "+x"(sum));  // or GCC regroups the additions and spills
      }
    }
    NIBBLAS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto widened = [&](int place, int16_t factor) HWY_ATTR {
        return hn::Vec<Ints>{_mm256_madd_epi16(sums[half][place], _mm256_set1_epi16(factor))};
      };
      auto dot = hn::Add(widened(0, 1), widened(1, 256));
      if constexpr (kDigits > 2) dot = hn::Add(dot, hn::ShiftLeft<16>(widened(2, 1)));
      const FloatVec run = hn::Mul(hn::ConvertTo(Floats(), dot), hn::Set(Floats(), a.unit));
      float* total = totals + half * kRowLanes;
      hn::Store(hn::MulAdd(run, at.moved(0, half).mx_scale(), hn::Load(Floats(), total)), Floats(),
                total);
    }
  }
};

}  // namespace nibblas::N_AVX2
HWY_AFTER_NAMESPACE();
