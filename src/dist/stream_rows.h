#pragma once

#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas::dist {

/// Copies a matrix with contiguous rows past the cache.
void stream_rows(Isa isa, const TensorView& from, const MutableTensorView& to);

/// The same on the context's threads.
void stream_rows(const TensorView& from, const MutableTensorView& to, const Context& context);

}  // namespace nibblas::dist
