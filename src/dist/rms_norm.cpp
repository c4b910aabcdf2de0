#include "dist/rms_norm.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "core/check.h"
#include "core/integer.h"
#include "core/views.h"
#include "dist/add.h"

namespace nibblas::dist {
namespace {

constexpr int kChains = 8;

/// In float64, where no square overflows. `values` is padded with zeros to whole chains.
double sum_of_squares(const float* values, int64_t count) {
  double sums[kChains] = {};
  for (int64_t i = 0; i < count; i += kChains) {
    for (int j = 0; j < kChains; ++j) sums[j] += double{values[i + j]} * values[i + j];
  }
  return std::accumulate(sums, sums + kChains, 0.0);
}

}  // namespace

void check_norm(const RmsNorm& norm, const MutableTensorView& y) {
  check_float(norm.gamma.dtype, "gamma");
  check_float(norm.out.dtype, "the norm's output");
  const Footprint gamma = check_view(norm.gamma, "gamma");
  const Footprint out = check_output(norm.out, "the norm's output");
  if (norm.gamma.shape != Dims{y.shape[1]})
    fail("gamma has shape {}, but out has {} columns", to_string(norm.gamma.shape), y.shape[1]);
  if (norm.out.shape != y.shape) {
    fail("the norm's output has shape {}, but out has shape {}", to_string(norm.out.shape),
         to_string(y.shape));
  }
  if (!(norm.epsilon >= 0)) fail("epsilon must be 0 or more, not {}", norm.epsilon);
  check_disjoint(out, gamma, "gamma");
  check_disjoint(check_view(y, "out"), gamma, "gamma");
  check_disjoint(check_view(y, "out"), out, "the norm's output");
}

void rms_norm(const TensorView& y, const RmsNorm& norm, const Context& context) {
  const Isa isa = context.resolved_isa();
  const int64_t n = y.shape[1];
  const int64_t pitch = round_up(n, 2 * kChains);
  // Gamma, and then a row for each worker.
  std::vector<float> floats(pitch * (1 + context.resolved_threads()));
  const auto as_rows = [&](float* data) {
    return MutableTensorView(data, DType::float32, {1, n}, {0, 1});
  };
  const Addend gamma =
      Addend::of({norm.gamma.data, norm.gamma.dtype, {1, n}, {0, norm.gamma.strides[0]}});
  add({&gamma, 1}, as_rows(floats.data()), context);

  const Addend stored = Addend::of(y);
  for_each_row(y.shape, 4, context, [&](int64_t row, int worker) {
    float* values = floats.data() + (1 + worker) * pitch;
    const MutableTensorView wide = as_rows(values);
    add_row(isa, {&stored, 1}, wide, row);
    const double mean = sum_of_squares(values, pitch) / static_cast<double>(n);
    const double scale = 1 / std::sqrt(mean + norm.epsilon);
    for (int64_t i = 0; i < n; ++i) values[i] = static_cast<float>(values[i] * scale) * floats[i];
    const Addend scaled = Addend::of(wide);
    add_row(isa, {&scaled, 1}, norm.out, row);
  });
}

}  // namespace nibblas::dist
