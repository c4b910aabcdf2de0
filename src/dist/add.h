#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas::dist {

/// A matrix of float32, bfloat16 or float16, times a weight. Strides count bytes.
struct Addend {
  const uint8_t* data;
  DType dtype;
  int64_t row_stride;
  int64_t column_stride;
  float weight = 1;

  static Addend of(const TensorView& matrix);
};

/// One row of out = ((w0 x0 + w1 x1) + ...) in float32, or +0 if there is no addend. An addend may
/// be `out` itself. Requires the default floating-point mode.
void add_row(Isa isa, std::span<const Addend> addends, const MutableTensorView& out, int64_t row);

/// Every row. `copy`, of the same dtype, gets each one too, while it is still in the cache.
void add(std::span<const Addend> addends, const MutableTensorView& out, const Context& context,
         const MutableTensorView* copy = nullptr);

/// Calls visit(row, worker) for each row of a matrix, at about `passes` reads of it in all.
void for_each_row(const Dims& shape, int64_t passes, const Context& context,
                  const std::function<void(int64_t, int)>& visit);

}  // namespace nibblas::dist
