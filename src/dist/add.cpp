// Sums of a few matrices in one pass: a run of vectors is read from each in turn, and the sum stays
// in registers. Runs that are short or strided go through a buffer.

#include "dist/add.h"

#include <algorithm>
#include <cstring>

#include "core/integer.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "formats/dense.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dist/add.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/dense-inl.h"
#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using dist::Addend;
using D = hn::ScalableTag<float>;
constexpr int kLanes = hn::MaxLanes(D());
constexpr int kVectors = 8;
constexpr int kRun = kVectors * kLanes;
/// The hardware follows these alternating reads badly: on a Zen 5 a sum took twice as long.
constexpr int kLeadBytes = 4096;

template <int kBytes>
HWY_NOINLINE void copy_strided(const uint8_t* from, int64_t from_stride, uint8_t* to,
                               int64_t to_stride, int64_t count) {
  if (from_stride == kBytes && to_stride == kBytes) {
    std::memcpy(to, from, count * kBytes);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, kBytes);
}

template <DType kDType>
HWY_INLINE void add_run(const Addend& addend, const uint8_t* from, int64_t count,
                        hn::Vec<D> (&sums)[kVectors]) {
  constexpr int kBytes = kFloatBytes<kDType>;
  NIBBLAS_UNROLL
  for (int at = 0; at < kRun * kBytes; at += kCacheLine)
    prefetch_address(reinterpret_cast<uintptr_t>(from) + kLeadBytes + at);
  uint8_t buffer[kRun * kBytes];
  if (HWY_UNLIKELY(count < kRun || addend.column_stride != kBytes)) {
    std::memset(buffer, 0, sizeof buffer);
    copy_strided<kBytes>(from, addend.column_stride, buffer, kBytes, count);
    from = buffer;
  }
  const auto weight = hn::Set(D(), addend.weight);
  NIBBLAS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const auto values = load_floats<kDType>(D(), from + i * kLanes * kBytes);
    sums[i] = hn::Add(sums[i], hn::Mul(weight, values));
  }
}

template <DType kDType>
void add_row_as(std::span<const Addend> addends, const MutableTensorView& out, int64_t row) {
  constexpr int kBytes = kFloatBytes<kDType>;
  const int64_t stride = out.strides[1] * kBytes;
  const int64_t columns = out.shape[1];
  uint8_t* to = static_cast<uint8_t*>(out.data) + row * out.strides[0] * kBytes;
  for (int64_t column = 0; column < columns; column += kRun) {
    const int64_t count = std::min<int64_t>(kRun, columns - column);
    hn::Vec<D> sums[kVectors];
    NIBBLAS_UNROLL
    for (auto& sum : sums) sum = hn::Set(D(), addends.empty() ? 0.0F : -0.0F);  // -0 + x is x
    for (const Addend& x : addends) {
      const uint8_t* from = x.data + row * x.row_stride + column * x.column_stride;
      switch (x.dtype) {
        case DType::float32: add_run<DType::float32>(x, from, count, sums); break;
        case DType::bfloat16: add_run<DType::bfloat16>(x, from, count, sums); break;
        default: add_run<DType::float16>(x, from, count, sums);
      }
    }
    uint8_t buffer[kRun * kBytes];
    const bool is_whole = count == kRun && stride == kBytes;
    uint8_t* run = is_whole ? to + column * kBytes : buffer;
    NIBBLAS_UNROLL
    for (int i = 0; i < kVectors; ++i)
      store_floats<kDType>(sums[i], D(), run + i * kLanes * kBytes);
    if (!is_whole) copy_strided<kBytes>(buffer, kBytes, to + column * stride, stride, count);
  }
}

void add_row(std::span<const Addend> addends, const MutableTensorView& out, int64_t row) {
  with_float_dtype(out.dtype,
                   [&](auto dtype) HWY_ATTR { add_row_as<dtype.value>(addends, out, row); });
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas::dist {

Addend Addend::of(const TensorView& matrix) {
  const int bytes = storage_bits(matrix.dtype) / 8;
  return {static_cast<const uint8_t*>(matrix.data), matrix.dtype, matrix.strides[0] * bytes,
          matrix.strides[1] * bytes};
}

void add_row(Isa isa, std::span<const Addend> addends, const MutableTensorView& out, int64_t row) {
  NIBBLAS_DISPATCH(isa, add_row)(addends, out, row);
}

void add(std::span<const Addend> addends, const MutableTensorView& out, const Context& context,
         const MutableTensorView* copy) {
  const Isa isa = context.resolved_isa();
  const Addend sum = Addend::of(out);
  for_each_row(out.shape, std::ssize(addends), context, [&](int64_t row, int) {
    add_row(isa, addends, out, row);
    if (copy == nullptr) return;
    if (out.strides[1] != 1 || copy->strides[1] != 1) return add_row(isa, {&sum, 1}, *copy, row);
    std::memcpy(static_cast<uint8_t*>(copy->data) + row * copy->strides[0] * sum.column_stride,
                sum.data + row * sum.row_stride, out.shape[1] * sum.column_stride);
  });
}

void for_each_row(const Dims& shape, int64_t passes, const Context& context,
                  const std::function<void(int64_t, int)>& visit) {
  constexpr int64_t kElementsPerTask = 1 << 16;
  constexpr double kNanosecondsPerElement = 0.2;
  if (shape[0] == 0 || shape[1] == 0) return;
  const Range rows{0, shape[0]};
  const int64_t step = ceil_div(kElementsPerTask, shape[1]);
  const double elements = static_cast<double>(shape[0] * shape[1]) * static_cast<double>(passes);
  parallel_for(ceil_div(rows.size, step), workers_for(elements * kNanosecondsPerElement, context),
               context, [&](int64_t task, int worker) {
                 const Range band = rows.piece(task, step);
                 for (int64_t row = band.begin; row < band.end(); ++row) visit(row, worker);
               });
}

}  // namespace nibblas::dist
#endif
