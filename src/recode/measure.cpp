#include "recode/measure.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/integer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recode/measure.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// In doubles, because the square of a float may not fit one.
Deviation measure_run(const uint8_t* input, const uint8_t* result, int64_t bytes) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> df;
  const hn::Repartition<uint8_t, decltype(df)> d8;
  auto signal = hn::Zero(d);
  auto noise = hn::Zero(d);
  auto largest = hn::Zero(d);
  int64_t non_finite = 0;
  const auto add = [&](const uint8_t* x_bytes, const uint8_t* y_bytes) HWY_ATTR {
    const auto x = hn::PromoteTo(d, hn::BitCast(df, hn::LoadU(d8, x_bytes)));
    const auto y = hn::PromoteTo(d, hn::BitCast(df, hn::LoadU(d8, y_bytes)));
    const auto difference = hn::Abs(hn::Sub(x, y));
    const auto finite = hn::Lt(difference, hn::Set(d, HUGE_VAL));
    const auto error = hn::IfThenElseZero(finite, difference);
    signal = hn::Add(signal, hn::IfThenElseZero(finite, hn::Mul(x, x)));
    noise = hn::Add(noise, hn::Mul(error, error));
    largest = hn::Max(largest, error);
    non_finite += hn::Lanes(d) - hn::CountTrue(d, finite);
  };
  const auto step = static_cast<int64_t>(hn::Lanes(d8));
  const int64_t whole = round_down(bytes, step);
  for (int64_t i = 0; i < whole; i += step) add(input + i, result + i);
  uint8_t tails[2][hn::MaxLanes(d8)] = {};
  std::memcpy(tails[0], input + whole, bytes - whole);
  std::memcpy(tails[1], result + whole, bytes - whole);
  add(tails[0], tails[1]);
  return {hn::GetLane(hn::SumOfLanes(d, signal)), hn::GetLane(hn::SumOfLanes(d, noise)),
          hn::GetLane(hn::MaxOfLanes(d, largest)), non_finite};
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

Deviation& Deviation::operator+=(const Deviation& other) {
  signal += other.signal;
  noise += other.noise;
  largest = std::max(largest, other.largest);
  non_finite += other.non_finite;
  return *this;
}

double Deviation::relative_rms() const { return noise == 0 ? 0 : std::sqrt(noise / signal); }

Deviation measure_deviation(const TensorView& input, const TensorView& result,
                            const Context& context) {
  return NIBBLAS_DISPATCH(context.resolved_isa(), measure_run)(
      static_cast<const uint8_t*>(input.data), static_cast<const uint8_t*>(result.data),
      contiguous_bytes(DType::float32, input.shape));
}

}  // namespace nibblas
#endif
