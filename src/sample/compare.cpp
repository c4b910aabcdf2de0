#include "nibblas/compare.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/index.h"
#include "core/views.h"
#include "formats/dense.h"
#include "formats/traced_call.h"
#include "sample/tolerance.h"

namespace nibblas {
namespace {

/// The elements from one position on, along the last axis.
class RowReader {
 public:
  RowReader(const TensorView& view, const Dims& position)
      : view_(view),
        stride_(view.rank() > 0 ? view.strides.back() : 0),
        start_(offset_of(position, view.strides)) {}

  double operator[](int64_t i) const {
    return load_float(view_.data, view_.dtype, start_ + i * stride_);
  }

 private:
  const TensorView& view_;
  int64_t stride_;
  int64_t start_;
};

}  // namespace

Comparison compare(const TensorView& actual, const TensorView& expected, const Tolerance& tolerance,
                   int64_t listed, const Context& context) {
  const TracedCall call(
      context, [&] { return describe_operation("compare", {actual, expected, {{}, "bool", 0}}); });
  const DefaultFloatMode float_mode;
  check_tolerance(tolerance);
  check_float(actual.dtype, "the actual tensor");
  check_float(expected.dtype, "the expected tensor");
  check_view(actual, "the actual tensor");
  check_view(expected, "the expected tensor");
  if (actual.shape != expected.shape) {
    fail("the actual tensor has shape {}, and the expected one {}", to_string(actual.shape),
         to_string(expected.shape));
  }

  Comparison result;
  result.elements = element_count(actual.shape);
  const int64_t row_length = actual.rank() > 0 ? actual.shape.back() : 1;
  for (int64_t start = 0; start < result.elements; start += row_length) {
    const Dims position = position_of(start, actual.shape);
    const RowReader actual_row(actual, position);
    const RowReader expected_row(expected, position);
    for (int64_t i = 0; i < row_length; ++i) {
      const double x = actual_row[i];
      const double y = expected_row[i];
      if (x == y || (std::isnan(x) && std::isnan(y))) continue;
      if (const double error = std::abs(x - y); std::isfinite(error)) {
        result.largest_error = std::max(result.largest_error, error);
        if (error <= tolerance.atol + tolerance.rtol * std::abs(y)) continue;
      }
      if (result.misses++ < listed) {
        result.first_misses.push_back({position_of(start + i, actual.shape), y, x});
      }
    }
  }
  result.passed = misses_few_enough(result, tolerance);
  return result;
}

}  // namespace nibblas
