// Each step is one pass over a row of float32 sums in level 1. None fuses a multiplication and an
// addition, so every instruction set gives the same bits.

#include "matmul/epilogue.h"

#include <algorithm>
#include <cstring>

#include "core/names.h"
#include "formats/dense.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"
#include "simd/dense-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr hn::RebindToSigned<decltype(d)> di;
constexpr int kLanes = hn::MaxLanes(d);
using V = hn::Vec<decltype(d)>;

/// Sets each vector of `row` to combine(it, that of the `count` values at `from`).
template <DType kDType, class Combine>
HWY_INLINE void combine_row(float* row, const uint8_t* from, int64_t stride, int64_t count,
                            Combine combine) {
  constexpr int kBytes = kFloatBytes<kDType>;
  const auto apply = [&](int64_t at, const uint8_t* values) HWY_ATTR {
    hn::Store(combine(hn::Load(d, row + at), load_floats<kDType>(d, values)), d, row + at);
  };
  const int64_t whole = stride == kBytes ? round_down(count, kLanes) : 0;
  for (int64_t at = 0; at < whole; at += kLanes) apply(at, from + at * kBytes);
  uint8_t lanes[kLanes * kBytes] = {};
  if (stride == kBytes && whole < count) {
    copy_padded<sizeof lanes>(from + whole * kBytes, lanes, (count - whole) * kBytes);
    return apply(whole, lanes);
  }
  for (int64_t at = whole; at < count; at += kLanes) {
    for (int64_t i = 0; (at == 0 || stride != 0) && i < std::min<int64_t>(kLanes, count - at);
         ++i) {
      std::memcpy(lanes + i * kBytes, from + (at + i) * stride, kBytes);
    }
    apply(at, lanes);
  }
}

void add_plane(const Plane<const uint8_t>& plane, int64_t row, Range columns, float* sums) {
  with_float_dtype(plane.dtype, [&](auto dtype) HWY_ATTR {
    combine_row<dtype.value>(sums, plane.at(row, columns.begin), plane.column_stride, columns.size,
                             [](V sum, V value) HWY_ATTR { return hn::Add(sum, value); });
  });
}

void apply_global_scales(const Matrix& a, const Matrix& b, int64_t row, Range columns,
                         float* sums) {
  static constexpr float kOne = 1;
  const auto globals = [](const Matrix& matrix, int64_t index) {
    return matrix.globals != nullptr ? matrix.globals + 4 * index * matrix.global_stride
                                     : reinterpret_cast<const uint8_t*>(&kOne);
  };
  const V own = hn::Set(d, load<float>(globals(a, row)));
  combine_row<DType::float32>(sums, globals(b, columns.begin), 4 * b.global_stride, columns.size,
                              [&](V sum, V other)
                                  HWY_ATTR { return hn::Mul(sum, hn::Mul(own, other)); });
}

/// e^x for x from -12 up, to about one unit in the last place. Past 88.3 it is infinite.
HWY_INLINE V exponential(V x) {
  const V capped = hn::Min(x, hn::Set(d, 88.8F));
  const V shifter = hn::Set(d, 0x1.8p23F);
  const V shifted = hn::Add(hn::Mul(capped, hn::Set(d, 1.442695F)), shifter);
  const V doublings = hn::Sub(shifted, shifter);
  // ln 2 comes in two parts, the first so short that its multiples are exact.
  const V rest = hn::Sub(hn::Sub(capped, hn::Mul(doublings, hn::Set(d, 0x1.62e4p-1F))),
                         hn::Mul(doublings, hn::Set(d, 0x1.7f7d1cp-20F)));
  V series = hn::Set(d, 1.0F / 5040);
  for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F}) {
    series = hn::Add(hn::Mul(series, rest), hn::Set(d, 1 / factorial));
  }
  const auto power = hn::ShiftLeft<23>(hn::Add(hn::BitCast(di, shifted), hn::Set(di, 127)));
  return hn::Mul(series, hn::BitCast(d, power));
}

/// `count` sums become half as many. The comparisons let a NaN through.
void apply_swiglu(float* sums, int64_t count) {
  const V limit = hn::Set(d, 7);
  const V one = hn::Set(d, 1);
  for (int64_t at = 0; at < count; at += 2 * kLanes) {
    const V low = hn::Load(d, sums + at);
    const V high = at + kLanes < count ? hn::Load(d, sums + at + kLanes) : low;
    const V even = hn::ConcatEven(d, high, low);
    const V odd = hn::ConcatOdd(d, high, low);
    const V gate = hn::IfThenElse(hn::Gt(even, limit), limit, even);
    const V up = hn::IfThenElse(hn::Gt(hn::Abs(odd), limit), hn::CopySign(limit, odd), odd);
    const V gated = hn::Div(gate, hn::Add(one, exponential(hn::Mul(gate, hn::Set(d, -1.702F)))));
    hn::Store(hn::Mul(gated, hn::Add(up, one)), d, sums + at / 2);
  }
}

template <DType kDType>
void store_rows(const Sums sums, const Plane<uint8_t> out) {
  constexpr int kBytes = kFloatBytes<kDType>;
  const int64_t count = sums.columns.size;
  const int64_t stride = out.column_stride;
  const int64_t whole = stride == kBytes ? round_down(count, kLanes) : 0;
  const float* from = sums.values;
  uint8_t* to = out.at(sums.rows.begin, sums.columns.begin);
  for (int64_t row = 0; row < sums.rows.size; ++row, from += sums.pitch) {
    uint8_t* const line = to + row * out.row_stride;
    for (int64_t at = 0; at < whole; at += kLanes) {
      store_floats<kDType>(hn::Load(d, from + at), d, line + at * kBytes);
    }
    for (int64_t at = whole; at < count; at += kLanes) {
      alignas(kCacheLine) uint8_t lanes[kLanes * kBytes];
      store_floats<kDType>(hn::Load(d, from + at), d, lanes);
      if (stride == kBytes) {
        copy_short<sizeof lanes / 2>(lanes, line + at * kBytes, (count - at) * kBytes);
        break;
      }
      for (int64_t i = 0; i < std::min<int64_t>(kLanes, count - at); ++i) {
        std::memcpy(line + (at + i) * stride, lanes + i * kBytes, kBytes);
      }
    }
  }
}

void run_epilogue(const Problem& problem, const Sums& sums) {
  const Epilogue& epilogue = problem.epilogue;
  const Matrix& a = problem.a.matrix;
  const Matrix& b = problem.b.matrix;
  const bool scaled = a.globals != nullptr || b.globals != nullptr;
  const bool gated = epilogue.activation == Activation::swiglu_oai;
  const Range outputs = gated ? Range{sums.columns.begin / 2, sums.columns.size / 2} : sums.columns;
  if (scaled || gated || epilogue.bias.data != nullptr || epilogue.residual.data != nullptr) {
    float* values = sums.values;
    for (int64_t row = sums.rows.begin; row < sums.rows.end(); ++row, values += sums.pitch) {
      if (scaled) apply_global_scales(a, b, row, sums.columns, values);
      if (epilogue.bias.data != nullptr) add_plane(epilogue.bias, row, sums.columns, values);
      if (gated) apply_swiglu(values, sums.columns.size);
      if (epilogue.residual.data != nullptr) add_plane(epilogue.residual, row, outputs, values);
    }
  }
  with_float_dtype(epilogue.out.dtype, [&](auto dtype) HWY_ATTR {
    store_rows<dtype.value>({sums.rows, outputs, sums.values, sums.pitch}, epilogue.out);
  });
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

constexpr Named kActivations[] = {{"none"}, {"swiglu_oai"}};

std::string_view name(Activation activation) { return row_of(kActivations, activation).name; }

Activation parse_activation(std::string_view text) {
  return parse_name<Activation>(kActivations, text, "activation");
}

void run_epilogue(Isa isa, const Problem& problem, const Sums& sums) {
  NIBBLAS_DISPATCH(isa, run_epilogue)(problem, sums);
}

}  // namespace nibblas
#endif
