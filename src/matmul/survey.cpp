// Reads packed panels (packed.h), where a 32-bit lane is one row. An MX block's scale alone nearly
// always shows that its elements are not extreme, so they are seldom looked at.

#include "matmul/survey.h"

#include <bit>
#include <cmath>

#include "formats/code_table.h"
#include "formats/scale_rules.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/survey.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::ScalableTag<uint32_t>;
constexpr Words d;
constexpr hn::Full128<uint8_t> row_bytes;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kOrdinaryExponent = 50;

template <class D>
HWY_INLINE uint16_t mask_bits(D tag, hn::Mask<D> mask) {
  uint8_t bits[8] = {};
  hn::StoreMaskBits(tag, mask, bits);
  return bits[0] | bits[1] << 8;
}

/// `Bits` is float32 or bfloat16, whose magnitudes compare as integers.
template <class Bits>
uint16_t find_extreme_values(const uint32_t* lines, int64_t count) {
  const hn::Repartition<Bits, Words> lanes;
  constexpr int kShift = 8 * sizeof(Bits) - 9;
  const auto magnitude = hn::Set(lanes, std::numeric_limits<Bits>::max() >> 1);
  const auto least = hn::Set(lanes, (Bits{127 - kOrdinaryExponent} << kShift) - 1);
  const auto most = hn::Set(lanes, Bits{127 + kOrdinaryExponent} << kShift);
  uint16_t rows = 0;
  for (int lane = 0; lane < kPanelRows; lane += kLanes) {
    auto below = least;  // one under the smallest, which wraps zero out of the way
    auto largest = most;
    for (int64_t line = 0; line < count; ++line) {
      const auto v =
          hn::And(hn::BitCast(lanes, hn::Load(d, lines + line * kPanelRows + lane)), magnitude);
      below = hn::Min(below, hn::Sub(v, hn::Set(lanes, 1)));
      largest = hn::Max(largest, v);
    }
    const auto moved = hn::BitCast(d, hn::Or(hn::Xor(below, least), hn::Xor(largest, most)));
    rows |= mask_bits(d, hn::Ne(moved, hn::Zero(d))) << lane;
  }
  return rows;
}

uint16_t find_e4m3_nans(const uint8_t* scales, int64_t lines) {
  auto highest = hn::Zero(row_bytes);
  for (int64_t line = 0; line < lines; ++line) {
    const auto bytes = hn::LoadU(row_bytes, scales + line * kPanelRows);
    highest = hn::Max(highest, hn::Add(bytes, bytes));
  }
  return mask_bits(row_bytes, hn::Eq(highest, hn::Set(row_bytes, 0xFE)));
}

uint16_t find_hif4_nans(const uint32_t* words, int64_t lines) {
  uint16_t rows = 0;
  for (int lane = 0; lane < kPanelRows; lane += kLanes) {
    auto highest = hn::Zero(d);
    for (int64_t line = 0; line < lines; ++line) {
      highest = hn::Max(highest, hn::ShiftLeft<24>(hn::Load(d, words + line * kPanelRows + lane)));
    }
    rows |= mask_bits(d, hn::Eq(highest, hn::Set(d, hif4::kNaN << 24))) << lane;
  }
  return rows;
}

bool has_extreme_element(const Matrix& kind, const PackedPanels& block, int row) {
  const CodeTable& table = code_table(kind.dtype);
  const double scale = power_of_two(block.scales[row] - kE8M0Bias);
  for (int bit = 0; bit < kBlock * kind.bits; bit += kind.bits) {
    const uint32_t word = block.lines()[bit / 32 * kPanelRows + row];
    const uint32_t value = table.bfloat16[word >> bit % 32 & ((1U << kind.bits) - 1)];
    const double magnitude = std::abs(float_of(value << 16)) * scale;
    if (magnitude != 0 && std::abs(std::log2(magnitude)) > kOrdinaryExponent) return true;
  }
  return false;
}

/// Gives kNoScale to the rows of one block that are zero or NaN, and returns the NaN ones.
HWY_INLINE uint16_t mark_void_rows(const PackedPanels& block, int lines, uint32_t magnitudes) {
  const hn::Rebind<uint8_t, Words> d8;
  uint16_t nan_rows = 0;
  for (int lane = 0; lane < kPanelRows; lane += kLanes) {
    uint32_t* words = reinterpret_cast<uint32_t*>(block.elements) + lane;
    const auto line = [&](int i) HWY_ATTR { return hn::Load(d, words + i * kPanelRows); };
    auto bits = hn::Or(hn::Or(line(0), line(1)), hn::Or(line(2), line(3)));
    if (lines > 4) bits = hn::Or(bits, hn::Or(hn::Or(line(4), line(5)), hn::Or(line(6), line(7))));
    const auto scales = hn::PromoteTo(d, hn::LoadU(d8, block.scales + lane));
    const auto is_nan = hn::Eq(scales, hn::Set(d, kE8M0NaN));
    const auto is_void = hn::Or(is_nan, hn::Eq(hn::And(bits, hn::Set(d, magnitudes)), hn::Zero(d)));
    if (hn::AllFalse(d, is_void)) continue;

    nan_rows |= mask_bits(d, is_nan) << lane;
    for (int i = 0; i < lines; ++i) {
      hn::Store(hn::IfThenZeroElse(is_void, line(i)), d, words + i * kPanelRows);
    }
    hn::StoreU(hn::U8FromU32(hn::IfThenElse(is_void, hn::Set(d, kNoScale), scales)), d8,
               block.scales + lane);
  }
  return nan_rows;
}

RowFlags survey_mx(const Matrix& kind, Survey survey, const PackedPanels& panel, int64_t blocks) {
  const Minifloat& element = kind.format->element;
  const int lowest = kE8M0Bias - kOrdinaryExponent - element.unit_exponent();
  const int highest = kE8M0Bias + kOrdinaryExponent - element.largest_exponent() - 1;
  const auto first_safe = hn::Set(row_bytes, survey.extremes ? lowest : 0);
  const auto safe_span = hn::Set(row_bytes, survey.extremes ? highest - lowest : kE8M0NaN - 1);
  const auto excess = [&](int64_t block) HWY_ATTR {
    const auto scales = hn::LoadU(row_bytes, panel.scales + block * kPanelRows);
    return hn::SaturatedSub(hn::Sub(scales, first_safe), safe_span);
  };
  auto any = hn::Zero(row_bytes);
  for (int64_t index = 0; index < blocks; ++index) any = hn::Or(any, excess(index));
  const bool all_safe = hn::AllTrue(row_bytes, hn::Eq(any, hn::Zero(row_bytes)));
  if (all_safe && !survey.zero_blocks) return {};

  const uint32_t magnitudes = kind.bits == 4              ? 0x77777777
                              : kind.dtype == DType::int8 ? ~0U
                                                          : (element.sign_bit() - 1) * 0x01010101;
  RowFlags flags;
  for (int64_t index = 0; index < blocks; ++index) {
    unsigned unsafe =
        all_safe ? 0 : mask_bits(row_bytes, hn::Ne(excess(index), hn::Zero(row_bytes)));
    if (unsafe == 0 && !survey.zero_blocks) continue;
    const PackedPanels block = panel.from(0, index);
    flags.nan |= mark_void_rows(block, kind.bits, magnitudes);
    for (unsafe &= ~flags.extreme; unsafe != 0; unsafe &= unsafe - 1) {
      const int row = std::countr_zero(unsafe);
      if (block.scales[row] != kNoScale && has_extreme_element(kind, block, row)) {
        flags.extreme |= 1U << row;
      }
    }
  }
  return flags;
}

// No value of nvfp4 (before its global scale), hif4 or float16 is extreme.
RowFlags survey_panel(const Matrix& kind, Survey survey, const PackedPanels& panel,
                      int64_t blocks) {
  if (kind.has_scales(DType::e8m0)) return survey_mx(kind, survey, panel, blocks);
  if (kind.has_scales(DType::e4m3)) return {find_e4m3_nans(panel.scales, 2 * blocks)};
  if (kind.has_scales(DType::hif4_scale)) {
    return {find_hif4_nans(reinterpret_cast<const uint32_t*>(panel.scales), ceil_div(blocks, 2))};
  }
  if (!survey.extremes || kind.dtype == DType::float16) return {};
  const auto find = kind.bits == 32 ? find_extreme_values<uint32_t> : find_extreme_values<uint16_t>;
  return {.extreme = find(panel.lines(), blocks * kind.bits)};
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

RowFlags survey_panel(Isa isa, const Matrix& kind, Survey survey, const PackedPanels& panel,
                      int64_t blocks) {
  return NIBBLAS_DISPATCH(isa, survey_panel)(kind, survey, panel, blocks);
}

}  // namespace nibblas
#endif
