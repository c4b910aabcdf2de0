#if defined(NIBBLAS_QUANTIZE_FACTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_FACTORS_INL_H
#undef NIBBLAS_QUANTIZE_FACTORS_INL_H
#else
#define NIBBLAS_QUANTIZE_FACTORS_INL_H
#endif

#include <hwy/highway.h>

#include "quantize/buffers.h"
#include "simd/minifloat-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// The factors of vector number `vector` from element `at`. kPerLane says that their shift is 0.
template <bool kPerLane>
HWY_INLINE hn::Vec<Floats> load_factors(const Factors& factors, int64_t at, int vector) {
  const int offset = vector * static_cast<int>(hn::MaxLanes(Floats()));
  if constexpr (kPerLane) return hn::Load(Floats(), factors.values + at + offset);
  return hn::Set(Floats(), factors.values[(at + offset / 16 * 16) >> factors.shift]);
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
