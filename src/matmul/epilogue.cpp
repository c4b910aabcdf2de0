#include "matmul/epilogue.h"

#include <algorithm>
#include <cstring>

#include "formats/dense.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/dense-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

template <DType kDType>
void finish_rows(const Epilogue& epilogue, Range rows, Range columns, const float* sums,
                 int64_t pitch, const float* bias) {
  const hn::ScalableTag<float> d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kBytes = kFloatBytes<kDType>;
  const int64_t step = epilogue.column_stride * kBytes;
  const int64_t whole = step == kBytes ? round_down(columns.size, kLanes) : 0;

  for (int64_t row = rows.begin; row < rows.end(); ++row, sums += pitch) {
    uint8_t* out = static_cast<uint8_t*>(epilogue.out) + row * epilogue.row_stride * kBytes +
                   columns.begin * step;
    const auto finish = [&](int64_t column, uint8_t* to) HWY_ATTR {
      store_floats<kDType>(hn::Add(hn::Load(d, sums + column), hn::Load(d, bias + column)), d, to);
    };
    for (int64_t column = 0; column < whole; column += kLanes)
      finish(column, out + column * kBytes);
    for (int64_t column = whole; column < columns.size; column += kLanes) {
      uint8_t lanes[kLanes * kBytes];
      finish(column, lanes);
      for (int64_t i = 0; i < std::min<int64_t>(kLanes, columns.size - column); ++i) {
        std::memcpy(out + (column + i) * step, lanes + i * kBytes, kBytes);
      }
    }
  }
}

void run_epilogue(const Epilogue& epilogue, Range rows, Range columns, const float* sums,
                  int64_t pitch, const float* bias) {
  with_float_dtype(epilogue.out_dtype, [&](auto dtype) HWY_ATTR {
    finish_rows<dtype.value>(epilogue, rows, columns, sums, pitch, bias);
  });
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void load_bias(const Epilogue& epilogue, Range columns, float* bias) {
  std::fill_n(bias, round_up(columns.size, kPanelRows), -0.0F);
  if (epilogue.bias == nullptr) return;
  for (int64_t i = 0; i < columns.size; ++i) {
    const int64_t offset = (columns.begin + i) * epilogue.bias_stride;
    bias[i] = load_float(epilogue.bias, epilogue.bias_dtype, offset);
  }
}

void run_epilogue(Isa isa, const Epilogue& epilogue, Range rows, Range columns, const float* sums,
                  int64_t pitch, const float* bias) {
  NIBBLAS_DISPATCH(isa, run_epilogue)(epilogue, rows, columns, sums, pitch, bias);
}

}  // namespace nibblas
#endif
