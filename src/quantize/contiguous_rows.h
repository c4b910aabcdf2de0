#pragma once

#include <numeric>
#include <optional>

#include "nibblas/context.h"
#include "nibblas/permute.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// `x` if its last axis is contiguous, and otherwise a copy of it, which `copy` keeps.
inline TensorView with_contiguous_rows(const TensorView& x, std::optional<Tensor>& copy,
                                       const Context& context) {
  if (x.rank() == 0 || x.strides.back() == 1) return x;
  Dims axes = x.shape;
  std::iota(axes.begin(), axes.end(), 0);
  permute(x, axes, copy.emplace(x.dtype, x.shape), context);
  return *copy;
}

}  // namespace nibblas
