#include "nibblas/copy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/float_mode.h"
#include "core/views.h"
#include "formats/scale_rules.h"
#include "formats/traced_call.h"
#include "nibblas/permute.h"
#include "nibblas/quantize.h"

namespace nibblas {
namespace {

void copy_bits(const TensorView& x, const MutableTensorView& out, const Context& context) {
  Dims in_order = x.shape;
  std::iota(in_order.begin(), in_order.end(), 0);
  permute(x, in_order, out, context);
}

/// Rounding this again to fewer bits gives what rounding `x` itself would.
float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  return float_of((bits_of(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0)) | 1);
}

template <class From, class To, class Convert>
void convert_each(const Tensor& from, const Tensor& to, Convert convert) {
  const DefaultFloatMode float_mode;
  const auto* first = static_cast<const From*>(from.data);
  std::transform(first, first + element_count(from.shape), static_cast<To*>(to.data), convert);
}

}  // namespace

void copy(const TensorView& x, const MutableTensorView& out, const Context& caller_context) {
  const TracedCall call(caller_context, "copy", x, out);
  const Context& context = call.context();
  check_disjoint(check_output(out, "out"), check_view(x, "x"), "x");
  check_same_shape(x.shape, out.shape);
  if (x.dtype == out.dtype) return copy_bits(x, out, context);
  const bool has_float64 = x.dtype == DType::float64 || out.dtype == DType::float64;
  if (!has_float64 && (is_float(x.dtype) || is_float(out.dtype))) return cast(x, out, {}, context);

  const Tensor floats(DType::float32, x.shape);
  if (x.dtype == DType::float64) {
    const Tensor doubles(x.dtype, x.shape);
    copy_bits(x, doubles, context);
    convert_each<double, float>(doubles, floats, [&](double value) {
      return out.dtype == DType::float32 ? static_cast<float>(value) : round_to_odd(value);
    });
  } else {
    cast(x, floats, {}, context);
  }
  if (out.dtype != DType::float64) return cast(floats, out, {}, context);
  const Tensor doubles(out.dtype, x.shape);
  convert_each<float, double>(floats, doubles, [](float value) { return double{value}; });
  copy_bits(doubles, out, context);
}

}  // namespace nibblas
