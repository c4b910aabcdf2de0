// Loads the lines and scales of packed panels (packed.h). A 32-bit lane is one row throughout.

#if defined(NIBBLAS_MATMUL_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_MATMUL_LANES_INL_H
#undef NIBBLAS_MATMUL_LANES_INL_H
#else
#define NIBBLAS_MATMUL_LANES_INL_H
#endif

#include <hwy/highway.h>

#include "formats/scale_rules.h"
#include "matmul/packed.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

using Words = hn::ScalableTag<uint32_t>;
using WordVec = hn::Vec<Words>;
using FloatVec = hn::Vec<Floats>;
inline constexpr int kRowLanes = hn::MaxLanes(Words());
inline constexpr int kGroups = kBlock / 8;

HWY_INLINE WordVec as_words(auto v) { return hn::BitCast(Words(), v); }
HWY_INLINE FloatVec as_floats(auto v) { return hn::BitCast(Floats(), v); }
HWY_INLINE WordVec splat(uint32_t word) { return hn::Set(Words(), word); }

/// The low halves of each lane of `low`, and the high halves of `high`.
HWY_INLINE WordVec join_halves(WordVec low, WordVec high) {
  return as_words(hn::OddEven(hn::BitCast(Halves(), high), hn::BitCast(Halves(), low)));
}

HWY_INLINE FloatVec first_of(WordVec pairs) { return as_floats(hn::ShiftLeft<16>(pairs)); }
HWY_INLINE FloatVec second_of(WordVec pairs) {
  return as_floats(hn::And(pairs, splat(0xFFFF0000)));
}

/// Both must be bfloat16 values.
HWY_INLINE WordVec pair_of(FloatVec first, FloatVec second) {
  return join_halves(hn::ShiftRight<16>(as_words(first)), as_words(second));
}

/// Looks up the low nibble of each byte, or the high one.
HWY_INLINE hn::Vec<Bytes> look_up_nibbles(hn::Vec<Bytes> table, WordVec codes, bool high) {
  const WordVec index = hn::And(high ? hn::ShiftRight<4>(codes) : codes, splat(0x0F0F0F0F));
  return hn::TableLookupBytes(table, hn::BitCast(Bytes(), index));
}

/// One vector of rows in one block of a panel.
struct BlockLanes {
  const PackedPanels& panel;
  int64_t block;
  int lane;

  HWY_INLINE BlockLanes moved(int blocks, int vectors) const {
    return {panel, block + blocks, lane + vectors * kRowLanes};
  }

  template <int kBits>
  HWY_INLINE WordVec line(int index) const {
    return hn::Load(Words(), panel.lines() + (block * kBits + index) * kPanelRows + lane);
  }

  HWY_INLINE WordVec scale_bytes(int64_t index) const {
    return hn::PromoteTo(
        Words(), hn::LoadU(hn::Rebind<uint8_t, Words>(), panel.scales + index * kPanelRows + lane));
  }

  /// 0 for kNoScale, and for byte 0, under which all that is not zero is extreme.
  HWY_INLINE FloatVec mx_scale() const {
    const WordVec byte = scale_bytes(block);
    return as_floats(hn::IfThenZeroElse(hn::Eq(byte, splat(kNoScale)), hn::ShiftLeft<23>(byte)));
  }

  /// As Minifloat::decode_magnitude, with the sign. The survey deals with NaN.
  HWY_INLINE FloatVec nvfp4_scale(int half) const {
    const WordVec byte = scale_bytes(2 * block + half);
    const FloatVec as_normal = as_floats(
        hn::Add(hn::ShiftLeft<20>(hn::And(byte, splat(0x7F))), splat((127 - kE4M3.bias) << 23)));
    const FloatVec as_subnormal =
        hn::Sub(hn::Add(as_normal, as_normal), hn::Set(Floats(), 0x1p-6F));
    return hn::CopySignToAbs(hn::Min(as_normal, as_subnormal), as_floats(hn::ShiftLeft<24>(byte)));
  }

  HWY_INLINE WordVec hif4_word() const {
    const auto* words = reinterpret_cast<const uint32_t*>(panel.scales);
    return hn::Load(Words(), words + (block >> 1) * kPanelRows + lane);
  }

  HWY_INLINE FloatVec hif4_base() const {
    const WordVec byte = hn::And(hif4_word(), splat(0xFF));
    return as_floats(hn::ShiftLeft<21>(hn::Add(byte, splat(hif4::kRebias))));
  }

  /// How often each half of a group is doubled, in the two halves of the lane.
  HWY_INLINE WordVec hif4_doublings(int group) const {
    const int eight = static_cast<int>(block & 1) * kGroups + group;
    const WordVec both = hn::And(hn::ShiftRightSame(hif4_word(), 8 + eight), splat(1));
    const WordVec fours = hn::ShiftRightSame(hif4_word(), 16 + 2 * eight);
    const WordVec each = hn::And(join_halves(fours, hn::ShiftLeft<15>(fours)), splat(0x10001));
    return hn::Add(each, hn::Or(both, hn::ShiftLeft<16>(both)));
  }
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
