// float32 vectors to the codes of a minifloat of at most 8 bits, and codes to bfloat16, which holds
// every such value exactly.

#if defined(NIBBLAS_SIMD_MINIFLOAT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_SIMD_MINIFLOAT_INL_H
#undef NIBBLAS_SIMD_MINIFLOAT_INL_H
#else
#define NIBBLAS_SIMD_MINIFLOAT_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "formats/minifloat.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<int32_t>;
using Halves = hn::ScalableTag<uint16_t>;
using Bytes = hn::ScalableTag<uint8_t>;

/// Saturates. Each code is the low 16 bits of its lane, and the high bits are arbitrary.
class MinifloatEncoder {
 public:
  explicit MinifloatEncoder(const Minifloat& type)
      : largest_(hn::Set(Floats(), static_cast<float>(type.largest()))),
        lowest_(hn::Set(Ints(), (128 - type.bias) << 23)),
        sign_bit_(hn::Set(Ints(), static_cast<int32_t>(type.sign_bit()))),
        dropped_(23 - type.mantissa_bits),
        first_code_((128 - type.bias) << type.mantissa_bits) {}

  /// As Minifloat::encode_magnitude, with the exponent's part of the code inside the magic number.
  HWY_INLINE hn::Vec<Ints> to_even(hn::Vec<Floats> x) const {
    const auto magnitude = hn::Min(hn::Abs(x), largest_);
    const auto exponent = exponent_of(magnitude);
    const auto magic = hn::Add(hn::Add(exponent, hn::Set(Ints(), (dropped_ << 23) - first_code_)),
                               hn::ShiftRightSame(exponent, dropped_));
    return with_sign(hn::BitCast(Ints(), hn::Add(magnitude, hn::BitCast(Floats(), magic))), x);
  }

  /// Rounds a magnitude up when it is more than `threshold` of a step above a code.
  HWY_INLINE hn::Vec<Ints> by_threshold(hn::Vec<Floats> x, hn::Vec<Floats> threshold) const {
    const auto magnitude = hn::Min(hn::Abs(x), largest_);
    const auto exponent = exponent_of(magnitude);
    const auto steps = hn::Sub(hn::Set(Ints(), (127 + 23 - dropped_) << 23),
                               hn::Sub(exponent, hn::Set(Ints(), 127 << 23)));
    const auto position = hn::Mul(magnitude, hn::BitCast(Floats(), steps));
    const auto below = hn::ConvertTo(Ints(), position);
    const auto up = hn::Gt(hn::Sub(position, hn::ConvertTo(Floats(), below)), threshold);
    const auto binade =
        hn::Sub(hn::ShiftRightSame(exponent, dropped_), hn::Set(Ints(), first_code_));
    return with_sign(
        hn::Sub(hn::Add(binade, below), hn::BitCast(Ints(), hn::VecFromMask(Floats(), up))), x);
  }

 private:
  HWY_INLINE hn::Vec<Ints> exponent_of(hn::Vec<Floats> magnitude) const {
    return hn::Max(hn::And(hn::BitCast(Ints(), magnitude), hn::Set(Ints(), kFloat32Infinity)),
                   lowest_);
  }

  HWY_INLINE hn::Vec<Ints> with_sign(hn::Vec<Ints> code, hn::Vec<Floats> x) const {
    return hn::OrAnd(code, hn::BroadcastSignBit(hn::BitCast(Ints(), x)), sign_bit_);
  }

  hn::Vec<Floats> largest_;
  hn::Vec<Ints> lowest_;
  hn::Vec<Ints> sign_bit_;
  int dropped_;
  int first_code_;
};

/// Those of `even` in the even lanes, and those of `odd` in the odd ones.
HWY_INLINE hn::Vec<Halves> low_halves(hn::Vec<Ints> even, hn::Vec<Ints> odd) {
  return hn::OddEven(hn::BitCast(Halves(), hn::ShiftLeft<16>(odd)), hn::BitCast(Halves(), even));
}

template <int kLanes>
constexpr std::array<int32_t, kLanes> gathered_words(int run) {
  const int per_vector = kLanes / 4 * run;
  std::array<int32_t, kLanes> order{};
  for (int i = 0; i < kLanes; ++i)
    order[i] = i % per_vector / run * 4 + i / per_vector * run + i % run;
  return order;
}

/// Narrowing is cheapest when each lane gathers its own bytes from several vectors. This then puts
/// the bytes in order, with one shuffle inside blocks and one of words.
class ByteSorter {
 public:
  /// Each 16 bits hold a byte of the first vector, then of the second.
  static HWY_INLINE ByteSorter two_vectors() {
    HWY_ALIGN static constexpr uint8_t kBytes[] = {0, 2, 4, 6, 8, 10, 12, 14,
                                                   1, 3, 5, 7, 9, 11, 13, 15};
    return {kBytes, kWords<2>.data()};
  }

  /// Each 32 bits hold a byte of the first vector, the third, the second and the fourth.
  static HWY_INLINE ByteSorter four_vectors() {
    HWY_ALIGN static constexpr uint8_t kBytes[] = {0, 4, 8, 12, 2, 6, 10, 14,
                                                   1, 5, 9, 13, 3, 7, 11, 15};
    return {kBytes, kWords<1>.data()};
  }

  template <class V>
  HWY_INLINE hn::Vec<Bytes> operator()(V mixed) const {
    const auto blocks = hn::TableLookupBytes(hn::BitCast(Bytes(), mixed), bytes_);
    return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(Ints(), blocks), words_));
  }

 private:
  static constexpr int kLanes = hn::MaxLanes(Ints());

  /// Each block holds kRun words of each vector.
  template <int kRun>
  static constexpr std::array<int32_t, kLanes> kWords = gathered_words<kLanes>(kRun);

  HWY_INLINE ByteSorter(const uint8_t* bytes, const int32_t* words)
      : bytes_(hn::LoadDup128(Bytes(), bytes)), words_(hn::SetTableIndices(Ints(), words)) {}

  hn::Vec<Bytes> bytes_;
  decltype(hn::SetTableIndices(Ints(), static_cast<const int32_t*>(nullptr))) words_;
};

/// The bfloat16 bits of a type's first 16 codes, as two tables of bytes.
struct SmallCodeTable {
  HWY_INLINE SmallCodeTable(const uint8_t* low_bytes, const uint8_t* high_bytes)
      : low(hn::LoadDup128(Bytes(), low_bytes)), high(hn::LoadDup128(Bytes(), high_bytes)) {}

  /// Lanes from 16 up give arbitrary values.
  HWY_INLINE hn::Vec<Halves> operator()(hn::Vec<Halves> codes) const {
    const auto index = hn::BitCast(Bytes(), codes);
    const auto lows = hn::BitCast(Halves(), hn::TableLookupBytes(low, index));
    const auto highs = hn::BitCast(Halves(), hn::TableLookupBytes(high, index));
    return hn::Or(lows,
                  hn::ShiftLeft<8>(highs));  // each lane's upper byte looked up code 0, which is 0
  }

  hn::Vec<Bytes> low;
  hn::Vec<Bytes> high;
};

/// For 6-bit and 8-bit types, whose subnormals are all in `small`. Bits above the sign are ignored.
HWY_INLINE hn::Vec<Halves> decode_to_bfloat16(const Minifloat& type, const SmallCodeTable& small,
                                              hn::Vec<Halves> codes) {
  const Halves d;
  const hn::RebindToSigned<Halves> di;
  const auto magnitude = hn::And(codes, hn::Set(d, type.sign_bit() - 1));
  const auto above = [&](uint32_t code) HWY_ATTR {
    return hn::RebindMask(
        d, hn::Gt(hn::BitCast(di, magnitude), hn::Set(di, static_cast<int16_t>(code))));
  };
  const auto normal = hn::Add(hn::ShiftLeftSame(magnitude, 7 - type.mantissa_bits),
                              hn::Set(d, (127 - type.bias) << 7));
  const auto finite = hn::IfThenElse(above(15), normal, small(hn::And(codes, hn::Set(d, 15))));
  const auto sign = hn::And(hn::ShiftLeftSame(codes, 15 - type.exponent_bits - type.mantissa_bits),
                            hn::Set(d, 0x8000));
  if (HWY_LIKELY(hn::AllFalse(d, above(type.largest_code)))) return hn::Or(finite, sign);
  const auto value =
      hn::Or(hn::IfThenElse(above(type.largest_code), hn::Set(d, 0x7F80), finite), sign);
  return hn::IfThenElse(above(type.largest_code + (type.has_infinity ? 1 : 0)),
                        hn::Set(d, kFloat32NaN >> 16), value);
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
