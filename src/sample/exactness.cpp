// Every partial sum of a row times a column is a multiple of the product of their lowest set bits,
// and at most the product of their 2-norms. If those are under 2^24 apart, float32 holds them all.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/parallel.h"
#include "formats/block_matrix.h"
#include "nibblas/sample.h"

namespace nibblas {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Row {
  double unit = kInfinity;  ///< The lowest set bit of any element.
  double squares = 0;
};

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

std::array<Row, 16> describe_codes(const Minifloat& element) {
  std::array<Row, 16> codes;
  const double unit = power_of_two(element.unit_exponent());
  for (uint32_t code = 0; code < codes.size(); ++code) {
    const double value = std::abs(element.decode(code));
    if (value == 0) continue;
    const int zeros = std::countr_zero(static_cast<uint64_t>(value / unit));
    codes[code] = {unit * power_of_two(zeros), value * value};
  }
  return codes;
}

Extremes measure_band(const BlockMatrix& matrix, Range band) {
  const BlockFormat& format = describe(matrix.format);
  const std::array<Row, 16> codes = describe_codes(format.element);
  std::vector<Row> rows(band.size);
  for (int64_t index = 0; index < matrix.blocks(); ++index) {
    const Range depth = Range{0, matrix.depth}.piece(index, format.block_size);
    for (int64_t i = 0; i < band.size; ++i) {
      Row block;
      for (int64_t k = depth.begin; k < depth.end(); ++k) {
        const Row& code = codes[matrix.code(band.begin + i, k)];
        block = {std::min(block.unit, code.unit), block.squares + code.squares};
      }
      const double scale = power_of_two(matrix.scale(band.begin + i, index) - kE8M0Bias);
      rows[i] = {std::min(rows[i].unit, block.unit * scale),
                 rows[i].squares + block.squares * scale * scale};
    }
  }
  Extremes worst;
  for (const Row& row : rows) {
    worst.include({row.unit, std::sqrt(row.squares), std::sqrt(row.squares) / row.unit});
  }
  return worst;
}

Extremes measure(const BlockMatrix& matrix, const Context& context) {
  constexpr int64_t kBandRows = 128;
  if (matrix.depth == 0) return {};
  const int workers = workers_for(2.0 * static_cast<double>(matrix.rows * matrix.depth), context);
  std::vector<Extremes> worst(workers);
  parallel_for(ceil_div(matrix.rows, kBandRows), workers, context, [&](int64_t band, int worker) {
    worst[worker].include(measure_band(matrix, Range{0, matrix.rows}.piece(band, kBandRows)));
  });
  for (const Extremes& other : worst) worst[0].include(other);
  return worst[0];
}

}  // namespace

bool sums_are_exact_in_float32(const BlockView& a, const BlockView& b, const Context& context) {
  constexpr double kMargin = 1.001;  // for the rounding of the norms
  const Extremes x = measure(as_matrix(a, "a"), context);
  const Extremes y = measure(as_matrix(b, "b"), context);
  return x.norm_in_units * y.norm_in_units * kMargin <= 0x1p24 &&
         x.unit * y.unit >= std::numeric_limits<float>::min() &&
         x.norm * y.norm * kMargin <= std::numeric_limits<float>::max();
}

}  // namespace nibblas
