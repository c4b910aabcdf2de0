// The checks that operators make on a view's strides, for callers that describe memory of their
// own. They throw ValueError, in which `what` names the view.
#pragma once

#include <cstdint>
#include <string_view>

#include "nibblas/dims.h"

namespace nibblas {

/// The offsets, in elements, from a view's lowest to just past its highest.
struct Reach {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Throws if the strides do not suit the shape, or lead past the address space.
Reach reach_of(const Dims& shape, const Dims& strides, std::string_view what);

/// As reach_of, and throws if two elements may share an address, as those of an output must not.
void check_distinct_elements(const Dims& shape, const Dims& strides, std::string_view what);

}  // namespace nibblas
