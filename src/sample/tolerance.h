#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/check.h"
#include "nibblas/compare.h"

namespace nibblas {

inline void check_tolerance(const Tolerance& tolerance) {
  const auto check = [](std::string_view what, double value) {
    if (!std::isfinite(value) || value < 0) fail("{} must be 0 or more, not {}", what, value);
  };
  check("rtol", tolerance.rtol);
  check("atol", tolerance.atol);
  check("the largest error ratio", tolerance.max_error_ratio);
}

inline bool misses_few_enough(const Comparison& result, const Tolerance& tolerance) {
  const auto elements = static_cast<double>(std::max<int64_t>(result.elements, 1));
  return static_cast<double>(result.misses) / elements <= tolerance.max_error_ratio;
}

}  // namespace nibblas
