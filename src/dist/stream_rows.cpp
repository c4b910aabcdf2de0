#include "dist/stream_rows.h"

#include "core/integer.h"
#include "dist/add.h"
#include "dist/rect.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dist/stream_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

void stream_rows(const TensorView& from, const MutableTensorView& to) {
  const int64_t element = storage_bits(to.dtype) / 8;
  const int64_t bytes = to.shape[1] * element;
  const auto target = [&](int64_t row) {
    return static_cast<uint8_t*>(to.data) + row * to.strides[0] * element;
  };
  for (int64_t row = 0; row < to.shape[0]; ++row) prefetch_partial_lines(target(row), bytes);
  for (int64_t row = 0; row < to.shape[0]; ++row) {
    stream_bytes(static_cast<const uint8_t*>(from.data) + row * from.strides[0] * element,
                 target(row), bytes);
  }
  hwy::FlushStream();
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas::dist {

void stream_rows(Isa isa, const TensorView& from, const MutableTensorView& to) {
  NIBBLAS_DISPATCH(isa, stream_rows)(from, to);
}

void stream_rows(const TensorView& from, const MutableTensorView& to, const Context& context) {
  constexpr int64_t kBandRows = 16;
  const Isa isa = context.resolved_isa();
  const Range rows{0, to.shape[0]};
  for_each_row({ceil_div(rows.size, kBandRows), kBandRows * to.shape[1]}, 1, context,
               [&](int64_t index, int) {
                 const Range band = rows.piece(index, kBandRows);
                 const Rect part{{band.begin, band.end()}, {0, to.shape[1]}};
                 stream_rows(isa, part_of(from, part), part_of(to, part));
               });
}

}  // namespace nibblas::dist
#endif
