#include "core/views.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "nibblas/strides.h"

namespace nibblas {

Reach reach_of(const Dims& shape, const Dims& strides, std::string_view what) {
  if (strides.size() != shape.size()) {
    fail("{} has shape {} but strides {}", what, to_string(shape), to_string(strides));
  }
  // Strides enter sums even where the view is empty, or their axis has one element.
  const bool is_empty = element_count(shape) == 0;
  const int64_t most = int64_t{1} << (is_empty ? 56 : 52);
  int64_t below = 0;
  int64_t above = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(std::max<int64_t>(shape[axis] - 1, 1), strides[axis], &reach) ||
        reach > most || reach < -most) {
      fail("{} reaches past the address space: shape {}, strides {}", what, to_string(shape),
           to_string(strides));
    }
    if (shape[axis] > 1) (reach < 0 ? below : above) += std::abs(reach);
  }
  return is_empty ? Reach{} : Reach{-below, above};
}

void check_distinct_elements(const Dims& shape, const Dims& strides, std::string_view what) {
  if (reach_of(shape, strides, what).end == 0) return;

  // Each axis must step over everything that the axes with shorter strides cover.
  std::array<std::pair<int64_t, int64_t>, kMaxRank> axes;
  int count = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes[count++] = {std::abs(strides[axis]), shape[axis]};
  }
  std::partial_sort(axes.begin(), axes.begin() + count, axes.begin() + count);
  int64_t covered = 1;
  for (const auto& [stride, extent] : std::span(axes).first(count)) {
    if (stride < covered)
      fail("{} overlaps itself: shape {}, strides {}", what, to_string(shape), to_string(strides));
    covered += stride * (extent - 1);
  }
}

Footprint check_view(const void* data, int bits, const Dims& shape, const Dims& strides,
                     std::string_view what) {
  const Reach reach = reach_of(shape, strides, what);
  if (reach.end == 0) return {};
  if (data == nullptr) fail("{} has shape {} but a null pointer", what, to_string(shape));
  const auto address = reinterpret_cast<intptr_t>(data);
  const auto bytes = [&](int64_t count) {
    return bits == 4 ? (count + 1) / 2 : count * (bits / 8);
  };
  return {address - bytes(-reach.begin), address + bytes(reach.end)};
}

Footprint check_view(const TensorView& view, std::string_view what) {
  return check_view(view.data, storage_bits(view.dtype), view.shape, view.strides, what);
}

Footprint check_output(const MutableTensorView& view, std::string_view what) {
  const Footprint footprint = check_view(view, what);
  check_distinct_elements(view.shape, view.strides, what);
  return footprint;
}

void check_disjoint(const Footprint& output, const Footprint& input, std::string_view input_name) {
  if (output.overlaps(input)) fail("the output overlaps {} in memory", input_name);
}

void check_same_shape(const Dims& x, const Dims& out) {
  if (x != out) fail("x has shape {}, but out has shape {}", to_string(x), to_string(out));
}

bool is_contiguous(const TensorView& view) {
  const Dims strides = contiguous_strides(view.dtype, view.shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

void check_float(DType dtype, std::string_view what) {
  if (!is_float(dtype)) {
    fail<TypeError>("{} must be float32, bfloat16 or float16, not {}", what, name(dtype));
  }
}

}  // namespace nibblas
