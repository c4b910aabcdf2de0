#include "nibblas/tiling.h"

#include <charconv>

#include "core/check.h"

namespace nibblas {

std::string to_string(const Tiling& tiling) {
  return fmt::format("{}x{}x{}_swizzle{}x{}", tiling.m, tiling.n, tiling.k, tiling.swizzle.width,
                     tiling.swizzle.direction);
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
  if (valid && !rest.empty()) {
    valid = read("_swizzle", tiling.swizzle.width) && read("x", tiling.swizzle.direction);
  }
  if (!valid || !rest.empty()) {
    fail("'{}' is not a tiling: write it as 512x240x1024 or 512x240x1024_swizzle4x0", text);
  }
  return tiling;
}

}  // namespace nibblas
