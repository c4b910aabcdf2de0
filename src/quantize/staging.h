// Tiles (tiles.h) need one long axis on which both the values and the codes are contiguous. A
// tensor without one is cut into boxes that fit a level 2 cache, and each box's codes, or its
// values too, are permuted to or from a buffer that has one.
#pragma once

#include <functional>

#include "nibblas/context.h"
#include "quantize/part.h"

namespace nibblas {

/// Row-major strides, had the axes the order that `strides` gives them.
Dims packed_like(const Dims& strides, DType dtype, const Dims& shape);

bool needs_staging(const Part& whole);

using PartVisitor = std::function<void(const Part&, const Context&)>;

/// Visits `whole` itself, or its boxes in parallel, each with a context of one thread.
void for_each_part(const Part& whole, Flow flow, const Context& context, const PartVisitor& visit);

}  // namespace nibblas
