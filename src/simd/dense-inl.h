// float32 vectors from and to float32, bfloat16 and float16 memory, at any alignment.
// Highway 1.0's conversions truncate on
// some targets, and vcvtneps2bf16 flushes subnormals, so the rounding is done here.

#if defined(NIBBLAS_SIMD_DENSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_SIMD_DENSE_INL_H
#undef NIBBLAS_SIMD_DENSE_INL_H
#else
#define NIBBLAS_SIMD_DENSE_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "formats/minifloat.h"
#include "nibblas/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <DType kDType>
inline constexpr int kFloatBytes = kDType == DType::float32 ? 4 : 2;

/// Drops the low kDropped bits, to nearest with ties to even.
template <int kDropped, class V>
HWY_INLINE V shift_right_to_even(V bits) {
  const hn::DFromV<V> d;
  const V odd = hn::And(hn::ShiftRight<kDropped>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kDropped>(
      hn::Add(hn::Add(bits, hn::Set(d, (1 << (kDropped - 1)) - 1)), odd));
}

template <class D>
HWY_INLINE auto float16_bits(D d, hn::Vec<D> v) {
  const hn::RebindToSigned<D> di;
  const auto magnitude = hn::Abs(v);
  const auto rebased = hn::Sub(hn::BitCast(di, magnitude), hn::Set(di, (127 - 15) << 23));
  const auto normal = hn::Min(shift_right_to_even<13>(rebased), hn::Set(di, 0x7C00));
  // Floats from 0.5 to 1 are 2^-24 apart, as float16's subnormals are.
  const auto half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(di, hn::Add(magnitude, half)), hn::BitCast(di, half));
  const auto is_subnormal = hn::RebindMask(di, hn::Lt(magnitude, hn::Set(d, 0x1p-14F)));
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, v)), hn::Set(di, 0x8000));
  const auto bits = hn::Or(hn::IfThenElse(is_subnormal, subnormal, normal), sign);
  return hn::IfThenElse(hn::RebindMask(di, hn::IsNaN(v)), hn::Set(di, 0x7E00), bits);
}

/// Rounds to nearest, ties to even, into the low bits of each lane. Every NaN becomes the positive
/// quiet one.
template <DType kDType, class D>
HWY_INLINE auto float_bits(D d, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const hn::RebindToSigned<D> di;
  const auto bits = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), hn::Set(du, kFloat32NaN),
                                   hn::BitCast(du, v));
  if constexpr (kDType == DType::float32) {
    return hn::BitCast(di, bits);
  } else if constexpr (kDType == DType::bfloat16) {
    return hn::BitCast(di, shift_right_to_even<16>(bits));
  } else {
    return float16_bits(d, v);
  }
}

/// The bytes that store `v` as kDType: a whole vector of them, or half of one.
template <DType kDType, class D>
HWY_INLINE auto float_bytes(D d, hn::Vec<D> v) {
  if constexpr (kDType == DType::float32) {
    return hn::BitCast(hn::Repartition<uint8_t, D>(), float_bits<kDType>(d, v));
  } else {
    const hn::Rebind<uint16_t, D> d16;
    return hn::BitCast(hn::Repartition<uint8_t, decltype(d16)>(),
                       hn::DemoteTo(d16, float_bits<kDType>(d, v)));
  }
}

template <DType kDType, class D>
HWY_INLINE void store_floats(hn::Vec<D> v, D d, uint8_t* to) {
  const auto bytes = float_bytes<kDType>(d, v);
  hn::StoreU(bytes, hn::DFromV<decltype(bytes)>(), to);
}

template <DType kDType, class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const uint8_t* from) {
  if constexpr (kDType == DType::float32) {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
  } else {
    const hn::Rebind<uint16_t, D> d16;
    const hn::RebindToUnsigned<D> du;
    const auto halves =
        hn::BitCast(d16, hn::LoadU(hn::Repartition<uint8_t, decltype(d16)>(), from));
    if constexpr (kDType == DType::bfloat16) {
      return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, halves)));
    } else if constexpr (HWY_TARGET != HWY_SSSE3) {
      return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
    } else {
      // Highway's own emulation turns infinity and NaN into finite values.
      const auto words = hn::PromoteTo(du, halves);
      const auto magnitude = hn::ShiftLeft<13>(hn::And(words, hn::Set(du, 0x7FFF)));
      const auto special = hn::Gt(magnitude, hn::Set(du, kFloat16.largest_code << 13));
      const auto scaled = hn::BitCast(du, hn::Mul(hn::BitCast(d, magnitude), hn::Set(d, 0x1p112F)));
      const auto bits = hn::Or(scaled, hn::IfThenElseZero(special, hn::Set(du, kFloat32Infinity)));
      return hn::BitCast(d, hn::Or(bits, hn::ShiftLeft<31>(hn::ShiftRight<15>(words))));
    }
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
