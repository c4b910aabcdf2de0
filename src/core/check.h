#pragma once

#include <format>
#include <string>
#include <string_view>

#include "nibblas/dims.h"
#include "nibblas/error.h"

namespace nibblas {

/// std::vformat, which takes seconds to compile in each file that calls it.
std::string format_message(std::string_view message, std::format_args args);

template <class Exception = ValueError, class... Args>
[[noreturn, gnu::cold]] void fail(std::format_string<Args...> message, Args&&... args) {
  throw Exception(format_message(message.get(), std::make_format_args(args...)));
}

/// `axis` counted from the front; it may be given from the back, as in NumPy.
inline int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace nibblas
