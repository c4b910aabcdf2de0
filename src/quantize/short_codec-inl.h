// The arithmetic of encode_short.cpp, which describes the 16-bit form.

#if defined(NIBBLAS_QUANTIZE_SHORT_CODEC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_SHORT_CODEC_INL_H
#undef NIBBLAS_QUANTIZE_SHORT_CODEC_INL_H
#else
#define NIBBLAS_QUANTIZE_SHORT_CODEC_INL_H
#endif

#include <hwy/highway.h>

#include "quantize/recipe.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

using HalfVec = hn::Vec<Halves>;
inline constexpr int kHalfLanes = hn::MaxLanes(Halves());

/// From the wider types, the first half of the values goes to the even lanes.
template <DType kDType>
HWY_INLINE HalfVec load_short(const uint8_t* from) {
  if constexpr (kDType == DType::bfloat16) {
    return hn::BitCast(Halves(), hn::LoadU(Bytes(), from));
  } else {
    const auto a = hn::BitCast(Ints(), load_floats<kDType>(Floats(), from));
    const auto b = hn::BitCast(
        Ints(), load_floats<kDType>(Floats(), from + kHalfLanes / 2 * kFloatBytes<kDType>));
    const HalfVec kept =
        hn::OddEven(hn::BitCast(Halves(), b), hn::BitCast(Halves(), hn::ShiftRight<16>(a)));
    return hn::Or(kept, hn::Min(low_halves(a, b), hn::Set(Halves(), 1)));
  }
}

/// Those of `first` in the even bytes, and those of `second` in the odd ones.
HWY_INLINE HalfVec high_bytes(HalfVec first, HalfVec second) {
  return hn::OrAnd(hn::ShiftRight<8>(first), second, hn::Set(Halves(), 0xFF00));
}

template <class D>
class ShortScales {
 public:
  explicit ShortScales(const Recipe& recipe)
      : addend_(hn::Set(D(), 2 * *recipe.short_addend)),
        element_exponent_(hn::Set(D(), recipe.format->element.largest_exponent() << 8)),
        depth_(hn::Set(D(), (recipe.format->element.bias + recipe.format->element.mantissa_bits + 1)
                                << 8)),
        lowest_(hn::Set(D(), 0xFFFF)),
        highest_(hn::Zero(D())) {}

  /// From blocks' largest doubled bits, returns their scales in the high bytes, and stores what to
  /// subtract so that exponent 1 is the binade just under the smallest code.
  HWY_INLINE hn::Vec<D> choose(uint16_t* offsets, hn::Vec<D> largest) {
    lowest_ = hn::Min(lowest_, hn::Sub(largest, hn::Set(D(), 1)));  // zero wraps, and is in range
    highest_ = hn::Max(highest_, largest);
    const auto scale = hn::SaturatedSub(hn::And(hn::Add(largest, addend_), hn::Set(D(), 0xFF00)),
                                        element_exponent_);
    hn::Store(hn::SaturatedSub(scale, depth_), D(), offsets);
    return scale;
  }

  /// Above 2^-90, no subnormal input can have a code but zero.
  bool all_in_range() const {
    const auto below = hn::SaturatedSub(hn::Set(D(), (127 - 90) << 8), lowest_);
    const auto above = hn::SaturatedSub(highest_, hn::Set(D(), (127 + 126) << 8));
    return hn::AllTrue(D(), hn::Eq(hn::Or(below, above), hn::Zero(D())));
  }

 private:
  hn::Vec<D> addend_;
  hn::Vec<D> element_exponent_;
  hn::Vec<D> depth_;
  hn::Vec<D> lowest_;
  hn::Vec<D> highest_;
};

template <DType kDType, int kBits>
class ShortEncoder {
 public:
  explicit ShortEncoder(const Minifloat& type)
      : first_normal_(hn::Set(Halves(), (type.mantissa_bits + 2) << 8)),
        last_subnormal_(hn::Set(Halves(), (type.mantissa_bits + 1) << 8)),
        codes_per_binade_(hn::Set(Halves(), 1 << type.mantissa_bits)),
        largest_(hn::Set(Bytes(), type.largest_code)),
        sign_bit_(hn::Set(Bytes(), type.sign_bit())),
        twos_complement_(type.mantissa_bits == kE1M6.mantissa_bits),
        in_order_(kDType == DType::bfloat16 ? ByteSorter::two_vectors()
                                            : ByteSorter::four_vectors()),
        pairs_in_order_(ByteSorter::two_vectors()) {}

  /// Puts high_bytes() of two vectors from load_short in the order of the input.
  template <class V>
  HWY_INLINE hn::Vec<Bytes> in_order(V bytes) const {
    return in_order_(bytes);
  }

  /// Encodes value(i) under offset(i), for each vector's first index i, and stores the codes.
  template <class Value, class Offset>
  HWY_INLINE void write(int count, uint8_t* to, bool streams, Value value, Offset offset) const {
    const auto codes_at = [&](int i) HWY_ATTR {
      return encode(value(i), offset(i), value(i + kHalfLanes), offset(i + kHalfLanes));
    };
    for (int i = 0; i < count; i += 16 / kBits * kHalfLanes, to += 2 * kHalfLanes) {
      auto bytes = codes_at(i);
      if constexpr (kBits == 4) {
        const auto paired = [](hn::Vec<Bytes> codes) HWY_ATTR {
          return hn::Mul(hn::BitCast(Halves(), codes), hn::Set(Halves(), 0x110));
        };
        bytes = pairs_in_order_(high_bytes(paired(bytes), paired(codes_at(i + 2 * kHalfLanes))));
      }
      if (streams) {
        hn::Stream(bytes, Bytes(), to);
      } else {
        hn::StoreU(bytes, Bytes(), to);
      }
    }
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

  HWY_INLINE hn::Vec<Bytes> encode(HalfVec a, HalfVec a_offset, HalfVec b, HalfVec b_offset) const {
    const hn::RebindToSigned<Bytes> di;
    const auto magnitudes =
        hn::Min(hn::BitCast(Bytes(), high_bytes(round(a, a_offset), round(b, b_offset))), largest_);
    const auto negative = hn::BitCast(
        Bytes(), hn::VecFromMask(di, hn::Lt(hn::BitCast(di, high_bytes(a, b)), hn::Zero(di))));
    if (kBits == 8 && kDType == DType::bfloat16 && twos_complement_)
      return in_order(hn::Sub(hn::Xor(magnitudes, negative), negative));
    return in_order(hn::OrAnd(magnitudes, negative, sign_bit_));
  }

  HalfVec first_normal_;
  HalfVec last_subnormal_;
  HalfVec codes_per_binade_;
  hn::Vec<Bytes> largest_;
  hn::Vec<Bytes> sign_bit_;
  bool twos_complement_;
  ByteSorter in_order_;
  ByteSorter pairs_in_order_;
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
