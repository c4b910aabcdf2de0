#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace nibblas {

/// The order of output tiles: bands of `width` tile rows (direction 0) or tile columns
/// (direction 1), odd bands walked backwards.
struct Swizzle {
  int width = 1;
  int direction = 0;

  struct Position {
    int64_t row;
    int64_t column;
  };

  /// Where the tile numbered `index` lies in a grid of `rows` x `columns`.
  constexpr Position locate(int64_t index, int64_t rows, int64_t columns) const {
    const int64_t across = direction == 0 ? rows : columns;
    const int64_t along = direction == 0 ? columns : rows;
    const int64_t band = index / along / width;
    const int64_t rest = index - band * width * along;
    const int64_t height = std::min<int64_t>(width, across - band * width);
    const int64_t i = band * width + rest % height;
    const int64_t j = band % 2 == 0 ? rest / height : along - 1 - rest / height;
    return direction == 0 ? Position{i, j} : Position{j, i};
  }

  friend bool operator==(const Swizzle&, const Swizzle&) = default;
};

/// How a matmul is cut: one thread takes an m x n tile of the output at a time, and goes through
/// K in panels of k. It changes the speed, never the result.
struct Tiling {
  int64_t m = 0;  ///< A multiple of 16.
  int64_t n = 0;  ///< A multiple of 16. Multiples of 48 are fastest.
  int64_t k = 0;  ///< A multiple of 64.
  Swizzle swizzle = {};
  /// The columns of a micro-tile, which has 16 rows: 16, 32 or 48.
  int64_t micro_n = 48;

  friend bool operator==(const Tiling&, const Tiling&) = default;
};

/// Throws ValueError if a size is out of range or not a multiple of its step.
void check_tiling(const Tiling& tiling);

/// For example "512x240x1024_swizzle4x0", followed by "_micro32" if micro_n is not 48.
std::string to_string(const Tiling& tiling);

/// The inverse of to_string. The swizzle and the micro-tile may be left out.
Tiling parse_tiling(std::string_view text);

}  // namespace nibblas
