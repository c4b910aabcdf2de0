// float32 vectors to float32, bfloat16 and float16 memory. Highway 1.0's conversions truncate on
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

/// Rounds to nearest, ties to even, and stores at any alignment. Every NaN becomes the positive
/// quiet one.
template <DType kDType, class D>
HWY_INLINE void store_floats(hn::Vec<D> v, D d, uint8_t* to) {
  const hn::RebindToUnsigned<D> du;
  const hn::RebindToSigned<D> di;
  const hn::Rebind<uint16_t, D> d16;
  const auto bits = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), hn::Set(du, kFloat32NaN),
                                   hn::BitCast(du, v));
  const auto store_bytes = [to](auto lanes) HWY_ATTR {
    const hn::Repartition<uint8_t, hn::DFromV<decltype(lanes)>> d8;
    hn::StoreU(hn::BitCast(d8, lanes), d8, to);
  };
  if constexpr (kDType == DType::float32) {
    store_bytes(bits);
  } else if constexpr (kDType == DType::bfloat16) {
    store_bytes(hn::DemoteTo(d16, hn::BitCast(di, shift_right_to_even<16>(bits))));
  } else {
    store_bytes(hn::DemoteTo(d16, float16_bits(d, v)));
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
