// Vectors of bfloat16 become one vector of stored codes, rounded to nearest with ties to even.
//
// A wider value is first cut to bfloat16, with its last bit set if anything was cut off. Rounding
// that to 5 mantissa bits or fewer gives what rounding the value would. A power-of-two scale is
// applied by taking an offset off the bits.

#if defined(NIBBLAS_QUANTIZE_SHORT_CODECS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_SHORT_CODECS_INL_H
#undef NIBBLAS_QUANTIZE_SHORT_CODECS_INL_H
#else
#define NIBBLAS_QUANTIZE_SHORT_CODECS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "quantize/factors-inl.h"
#include "quantize/nibble_tables.h"
#include "simd/minifloat-inl.h"
#include "simd/transpose-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

using HalfVec = hn::Vec<Halves>;
using ByteVec = hn::Vec<Bytes>;
using SignedBytes = hn::RebindToSigned<Bytes>;

inline constexpr int kByteLanes = hn::MaxLanes(Bytes());

/// How a vector of bfloat16 holds its values.
enum class Order : uint8_t {
  plain,
  mixed,  ///< From two vectors of float32, the first of which is in the even lanes.
};

/// The result is mixed.
HWY_INLINE HalfVec cut_to_bfloat16(hn::Vec<Floats> first, hn::Vec<Floats> second) {
  const auto a = hn::BitCast(Ints(), first);
  const auto b = hn::BitCast(Ints(), second);
  return hn::Or(high_halves(a, b), hn::Min(low_halves(a, b), hn::Set(Halves(), 1)));
}

/// Those of `first` in the even bytes, and those of `second` in the odd ones.
HWY_INLINE ByteVec high_bytes(HalfVec first, HalfVec second) {
  return hn::OddEven(hn::BitCast(Bytes(), second), hn::BitCast(Bytes(), hn::ShiftRight<8>(first)));
}
HWY_INLINE ByteVec low_bytes(HalfVec first, HalfVec second) {
  return hn::OddEven(hn::BitCast(Bytes(), hn::ShiftLeft<8>(second)), hn::BitCast(Bytes(), first));
}

/// -1 where a > b as signed bytes, and otherwise 0.
HWY_INLINE ByteVec greater(ByteVec a, ByteVec b) {
  const SignedBytes d;
  return hn::BitCast(Bytes(), hn::VecFromMask(d, hn::Gt(hn::BitCast(d, a), hn::BitCast(d, b))));
}

/// Values as three planes of bytes, for a NibbleTable.
struct Planes {
  ByteVec sign;  ///< In the top bit.
  ByteVec binade;
  ByteVec mantissa;
};

/// The values that go to low nibbles, and those that go to high ones.
struct PlanePair {
  /// Word j of each 16-byte block gets the 8 values in that block of half(j).
  template <Order kOrder, class Half>
  static HWY_INLINE PlanePair split(Half half) {
    HWY_ALIGN static constexpr uint8_t kBytes[2][16] = {
        {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
        {0, 8, 2, 10, 1, 9, 3, 11, 4, 12, 6, 14, 5, 13, 7, 15}};
    const auto order = hn::LoadDup128(Bytes(), kBytes[kOrder == Order::mixed]);
    hn::Vec<Ints> words[4];
    NIBBLAS_UNROLL
    for (int j = 0; j < 4; ++j)
      words[j] = hn::BitCast(Ints(), hn::TableLookupBytes(hn::BitCast(Bytes(), half(j)), order));
    zip(Ints(), words);
    const auto planes = [&](int first) HWY_ATTR {
      const ByteVec low = hn::BitCast(Bytes(), words[first]);
      const ByteVec high = hn::BitCast(Bytes(), words[first + 1]);
      return Planes{high, hn::Sub(hn::Add(high, high), greater(hn::Zero(Bytes()), low)),
                    hn::And(low, hn::Set(Bytes(), 0x7F))};
    };
    return {planes(0), planes(2)};
  }

  /// Takes `count` off the binades, and holds them to 0..kLast.
  template <int kLast = 255>
  HWY_INLINE void lower(ByteVec count) {
    for (Planes* planes : {&even, &odd}) {
      planes->binade = hn::SaturatedSub(planes->binade, count);
      if (kLast < 255) planes->binade = hn::Min(planes->binade, hn::Set(Bytes(), kLast));
    }
  }

  /// magnitudes(planes) gives codes without their signs.
  template <class Magnitudes>
  HWY_INLINE ByteVec encode(Magnitudes magnitudes) const {
    const auto high = hn::ShiftLeft<4>(hn::BitCast(Halves(), magnitudes(odd)));
    const auto even_sign = hn::ShiftRight<4>(hn::BitCast(Halves(), even.sign));
    const ByteVec codes = hn::Or(magnitudes(even), hn::BitCast(Bytes(), high));
    return hn::OrAnd(hn::OrAnd(codes, hn::BitCast(Bytes(), even_sign), hn::Set(Bytes(), 8)),
                     odd.sign, hn::Set(Bytes(), 0x80));
  }

  /// By a NibbleTable, of whose thresholds threshold(i) gives a row.
  template <int kThresholds, class Threshold>
  HWY_INLINE ByteVec encode(ByteVec starts, Threshold threshold) const {
    return encode([&](const Planes& planes) HWY_ATTR {
      ByteVec codes = hn::TableLookupBytes(starts, planes.binade);
      NIBBLAS_UNROLL
      for (int i = 0; i < kThresholds; ++i) {
        codes = hn::Sub(
            codes, greater(planes.mantissa, hn::TableLookupBytes(threshold(i), planes.binade)));
      }
      return codes;
    });
  }

  Planes even;
  Planes odd;
};

/// For codes from a PlanePair of four consecutive vectors.
HWY_INLINE ByteVec words_in_order(ByteVec codes) {
  static constexpr auto kWords = gathered_words<kByteLanes / 4>(1);
  if constexpr (kByteLanes == 16) return codes;
  return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(Ints(), codes),
                                                   hn::SetTableIndices(Ints(), kWords.data())));
}

/// Reads half(0) to half(3).
template <const NibbleTable& kTable, Order kOrder>
class NibbleEncoder {
 public:
  static constexpr int kBits = 4;

  HWY_INLINE explicit NibbleEncoder(const Minifloat&) {}

  static constexpr int offset_for(int scale) {
    return std::max(kTable.origin + (scale - kE8M0Bias) * 128, 0);
  }

  template <class Half, class Offset>
  HWY_INLINE ByteVec operator()(Half half, Offset offset) const {
    return encode(PlanePair::split<kOrder>([&](int j) HWY_ATTR {
      const HalfVec value = half(j);
      return hn::Sub(value, hn::Min(hn::And(value, hn::Set(Halves(), 0x7FFF)), offset(j)));
    }));
  }

  /// For values that are already scaled, and may be far too large.
  template <class Half>
  HWY_INLINE ByteVec operator()(Half half) const {
    constexpr int kToBinade = -kTable.origin & 127;
    auto planes = PlanePair::split<kOrder>(
        [&](int j) HWY_ATTR { return hn::Add(half(j), hn::Set(Halves(), kToBinade)); });
    planes.template lower<15>(hn::Set(Bytes(), (kTable.origin + kToBinade) / 128));
    return encode(planes);
  }

 private:
  static constexpr int kBlocks = kByteLanes / 16;

  /// A mixed vector leaves 2 bytes from each of its sources in turn, for each block.
  static constexpr auto kUnmix = [] {
    std::array<uint8_t, 16> order{};
    for (int i = 0; i < 16; ++i) {
      const int pair = i / 2 % (2 * kBlocks);
      order[i] = i - 2 * pair + 4 * (pair % kBlocks) + 2 * (pair / kBlocks);
    }
    return order;
  }();

  static HWY_INLINE ByteVec encode(const PlanePair& planes) {
    const ByteVec codes = planes.encode<kTable.threshold_count>(
        hn::LoadDup128(Bytes(), kTable.starts),
        [](int i) HWY_ATTR { return hn::LoadDup128(Bytes(), kTable.thresholds[i]); });
    const ByteVec words = words_in_order(codes);
    if constexpr (kOrder == Order::plain || kBlocks == 1) return words;
    return hn::TableLookupBytes(words, hn::LoadDup128(Bytes(), kUnmix.data()));
  }
};

/// Reads half(0) and half(1), for 6-bit and 8-bit types.
///
/// Doubling a value's bits drops the sign and leaves [exponent byte]
/// [mantissa byte]. The code is then formed in fixed point, [code byte][fraction byte]. For a
/// normal element that is a shift of those bits. For a subnormal it is the significand times a
/// power of two from a table, and whichever of the two is larger is the right one.
template <Order kOrder>
class ByteEncoder {
 public:
  static constexpr int kBits = 8;

  HWY_INLINE explicit ByteEncoder(const Minifloat& type)
      : first_normal_(hn::Set(Halves(), (type.mantissa_bits + 2) << 8)),
        last_subnormal_(hn::Set(Halves(), (type.mantissa_bits + 1) << 8)),
        codes_per_binade_(hn::Set(Halves(), 1 << type.mantissa_bits)),
        largest_(hn::Set(Bytes(), type.largest_code)),
        sign_bit_(hn::Set(Bytes(), type.sign_bit())),
        depth_(type.bias + type.mantissa_bits + 1) {}

  /// Makes exponent 1 the binade just under the smallest code.
  int offset_for(int scale) const { return std::max(scale - depth_, 0) << 8; }

  template <class Half, class Offset>
  HWY_INLINE ByteVec operator()(Half half, Offset offset) const {
    const HalfVec a = half(0);
    const HalfVec b = half(1);
    const ByteVec magnitudes =
        hn::Min(high_bytes(round(a, offset(0)), round(b, offset(1))), largest_);
    return in_order_(
        hn::OrAnd(magnitudes, greater(hn::Zero(Bytes()), high_bytes(a, b)), sign_bit_));
  }

  /// For values that are already scaled.
  template <class Half>
  HWY_INLINE ByteVec operator()(Half half) const {
    return (*this)(half, [&](int) HWY_ATTR { return hn::Set(Halves(), offset_for(kE8M0Bias)); });
  }

 private:
  /// The code of the magnitude, in the high byte.
  HWY_INLINE HalfVec round(HalfVec value, HalfVec offset) const {
    HWY_ALIGN static constexpr uint8_t kPowers[16] = {0, 1, 2, 4, 8, 16, 32, 64, 128};
    const HalfVec bits = hn::SaturatedSub(hn::Add(value, value), offset);
    const auto binade = hn::Min(hn::BitCast(Bytes(), bits), hn::BitCast(Bytes(), first_normal_));
    const HalfVec power =
        hn::BitCast(Halves(), hn::TableLookupBytes(hn::LoadDup128(Bytes(), kPowers), binade));
    const HalfVec subnormal =
        hn::MulHigh(hn::Or(hn::ShiftLeft<8>(value), hn::Set(Halves(), 0x8000)), power);
    const HalfVec fixed =
        hn::Max(subnormal, hn::Mul(hn::SaturatedSub(bits, last_subnormal_), codes_per_binade_));
    const HalfVec odd = hn::And(hn::ShiftRight<8>(fixed), hn::Set(Halves(), 1));
    return hn::Add(hn::Add(fixed, odd), hn::Set(Halves(), 0x7F));
  }

  HalfVec first_normal_;
  HalfVec last_subnormal_;
  HalfVec codes_per_binade_;
  ByteVec largest_;
  ByteVec sign_bit_;
  int depth_;
  ByteSorter in_order_ =
      kOrder == Order::plain ? ByteSorter::two_vectors() : ByteSorter::four_vectors();
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
