// Every partial sum of a row times a column is a multiple of the product of their lowest set bits,
// and at most the product of their 2-norms. If those are under 2^24 apart, float32 holds them all.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <variant>
#include <vector>

#include "core/check.h"
#include "core/integer.h"
#include "core/parallel.h"
#include "nibblas/quantize.h"
#include "nibblas/sample.h"
#include "nibblas/slice.h"

namespace nibblas {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The worst of each figure among some rows.
struct Extremes {
  double unit = kInfinity;
  double norm = 0;
  double norm_in_units = 0;

  void include(const Extremes& other) {
    unit = std::min(unit, other.unit);
    norm = std::max(norm, other.norm);
    norm_in_units = std::max(norm_in_units, other.norm_in_units);
  }
};

Extremes measure_row(std::span<const float> values) {
  double unit = kInfinity;
  double squares = 0;
  for (const double value : values) {
    if (value == 0) continue;
    if (!std::isfinite(value)) return {0, kInfinity, kInfinity};
    const auto bits = std::bit_cast<uint64_t>(std::abs(value));
    const uint64_t exponent = (bits >> 52) - 52 + std::countr_zero(bits | uint64_t{1} << 52);
    unit = std::min(unit, std::bit_cast<double>(exponent << 52));
    squares += value * value;
  }
  return {unit, std::sqrt(squares), std::sqrt(squares) / unit};
}

void widen(const BlockView& rows, const Tensor& to, const Context& context) {
  // Global scales come after the sum.
  static constexpr float kOne = 1;
  BlockView unscaled = rows;
  if (rows.format == Format::nvfp4) unscaled.global_scale = {&kOne, DType::float32, {1, 1}};
  dequantize(unscaled, to, context);
}

void widen(const TensorView& rows, const Tensor& to, const Context& context) {
  cast(rows, to, {}, context);
}

/// `view` is [rows, K].
template <class View>
Extremes measure_rows(const View& view, const Dims& shape, const Context& context) {
  constexpr int64_t kBandRows = 128;
  const int64_t depth = shape[1];
  if (depth == 0) return {};
  const int workers = workers_for(2.0 * static_cast<double>(element_count(shape)), context);
  std::vector<Extremes> worst(workers);
  parallel_for(ceil_div(shape[0], kBandRows), workers, context, [&](int64_t band, int worker) {
    const Range rows = Range{0, shape[0]}.piece(band, kBandRows);
    const Tensor values(DType::float32, {rows.size, depth});
    widen(slice(view, 0, rows.begin, rows.end()), values, {.threads = 1, .isa = context.isa});
    for (int64_t row = 0; row < rows.size; ++row) {
      worst[worker].include(
          measure_row(std::span(static_cast<float*>(values.data) + row * depth, depth)));
    }
  });
  for (const Extremes& other : worst) worst[0].include(other);
  return worst[0];
}

Extremes measure(const Operand& operand, Role role, const Context& context) {
  const Dims shape = shape_of(operand);
  if (shape.size() != 2) fail("an operand must be a matrix, not of shape {}", to_string(shape));
  const auto of = [&](const auto& view, bool k_inner) {
    return k_inner ? measure_rows(view, shape, context)
                   : measure_rows(view.transposed(), shape.transposed(), context);
  };
  if (const auto* blocks = std::get_if<BlockView>(&operand)) return of(*blocks, blocks->axis == 1);
  if (const auto* dense = std::get_if<TensorView>(&operand)) return of(*dense, role == Role::a);
  fail<TypeError>("a prepacked operand cannot be measured");
}

}  // namespace

bool sums_are_exact_in_float32(const Operand& a, const Operand& b, const Context& context) {
  constexpr double kMargin = 1.001;  // for the rounding of the norms
  const Extremes x = measure(a, Role::a, context);
  const Extremes y = measure(b, Role::b, context);
  return x.norm_in_units * y.norm_in_units * kMargin <= 0x1p24 &&
         x.unit * y.unit >= std::numeric_limits<float>::min() &&
         x.norm * y.norm * kMargin <= std::numeric_limits<float>::max();
}

}  // namespace nibblas
