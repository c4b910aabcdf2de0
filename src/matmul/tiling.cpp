#include "nibblas/tiling.h"

#include <charconv>

#include "core/check.h"
#include "matmul/geometry.h"

namespace nibblas {

void check_tiling(const Tiling& tiling) {
  constexpr int64_t kLongest = 65536;
  const auto check = [&](std::string_view what, int64_t value, int64_t step, int64_t most) {
    if (value < step || value > most || value % step != 0) {
      fail("tiling {}: {} must be a multiple of {} from {} to {}", to_string(tiling), what, step,
           step, most);
    }
  };
  check("m", tiling.m, kPanelRows, kLongest);
  check("n", tiling.n, kPanelRows, kLongest);
  check("k", tiling.k, 2 * kBlock, kMaxTileDepth);
  check("the micro-tile's width", tiling.micro_n, kPanelRows, kMicroColumns);
  const auto [width, direction] = tiling.swizzle;
  if (width < 1 || width > kLongest || (direction != 0 && direction != 1)) {
    fail("tiling {}: the swizzle's width must be 1 to {}, and its direction 0 or 1",
         to_string(tiling), kLongest);
  }
}

std::string to_string(const Tiling& tiling) {
  return std::format(
      "{}x{}x{}_swizzle{}x{}{}", tiling.m, tiling.n, tiling.k, tiling.swizzle.width,
      tiling.swizzle.direction,
      tiling.micro_n == kMicroColumns ? "" : std::format("_micro{}", tiling.micro_n));
}

Tiling parse_tiling(std::string_view text) {
  std::string_view rest = text;
  const auto read = [&](std::string_view prefix, auto& value) {
    if (!rest.starts_with(prefix)) return false;
    const auto [end, error] = std::from_chars(rest.begin() + prefix.size(), rest.end(), value);
    rest = {end, rest.end()};
    return error == std::errc();
  };
  Tiling tiling;
  bool valid = read("", tiling.m) && read("x", tiling.n) && read("x", tiling.k);
  if (valid && rest.starts_with("_swizzle")) {
    valid = read("_swizzle", tiling.swizzle.width) && read("x", tiling.swizzle.direction);
  }
  if (valid && !rest.empty()) valid = read("_micro", tiling.micro_n);
  if (!valid || !rest.empty()) {
    fail("'{}' is not a tiling: write it as 512x240x1024 or 512x240x1024_swizzle4x0", text);
  }
  return tiling;
}

}  // namespace nibblas
