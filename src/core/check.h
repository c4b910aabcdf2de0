#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "nibblas/dims.h"
#include "nibblas/error.h"

namespace nibblas {

template <class Exception = ValueError, class... Args>
[[noreturn, gnu::cold]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

/// `axis` counted from the front; it may be given from the back, as in NumPy.
inline int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace nibblas
