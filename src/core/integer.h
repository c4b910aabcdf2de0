#pragma once

#include <cstdint>

namespace nibblas {

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }
constexpr int64_t round_down(int64_t value, int64_t step) { return value / step * step; }

/// The indices [begin, begin + size).
struct Range {
  int64_t begin = 0;
  int64_t size = 0;

  constexpr int64_t end() const { return begin + size; }

  /// Piece number `index` when this range is cut every `step`.
  constexpr Range piece(int64_t index, int64_t step) const {
    const int64_t rest = size - index * step;
    return {begin + index * step, rest < step ? rest : step};
  }
};

}  // namespace nibblas
