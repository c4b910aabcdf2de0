#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas {

/// The shape whose axis i is axis `axes[i]` of `shape`. Negative axes count from the back.
/// It permutes strides just as well.
Dims permuted_shape(const Dims& shape, const Dims& axes);

/// Copies `x` to `out`, bits unchanged, so that axis i of `out` is axis `axes[i]` of `x`. Both may
/// have any strides and alignment, and they must not overlap. An odd row of 4-bit elements in `out`
/// ends in a zero nibble (docs/permute.md).
void permute(const TensorView& x, const Dims& axes, const MutableTensorView& out,
             const Context& context = {});

/// What `x` becomes. It keeps its scale layout, or gets `plain` where that layout does not exist.
BlockSpec permuted_spec(const BlockView& x, const Dims& axes);

/// Moves codes and scales together, so that `out` decodes to the permuted values exactly. `out` may
/// have any scale layout.
void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out,
             const Context& context = {});

enum class PermuteStrategy : uint8_t {
  copy,       ///< One run of bytes, or none.
  rows,       ///< The last axis stays, and its rows are copied whole.
  elements,   ///< One element at a time: small tensors, and strides that suit nothing else.
  shuffle,    ///< Short inner axes, by byte shuffles.
  transpose,  ///< Tiles, transposed in registers.
  gather,     ///< Tiles of elements or short rows, moved one at a time.
};

std::string_view name(PermuteStrategy strategy);

/// A permute that is checked and planned once, to run on any memory. It is immutable, so threads
/// may share it.
class PermutePlan {
 public:
  /// For a row-major input of this shape, and a row-major output.
  PermutePlan(DType dtype, const Dims& shape, const Dims& axes);
  PermutePlan(DType dtype, const Dims& shape, const Dims& axes, const Dims& x_strides,
              const Dims& out_strides);

  void run(const void* x, void* out, const Context& context = {}) const;

  PermuteStrategy strategy() const;

  /// A few lines for people: the axes that are left after merging, and how they are cut.
  std::string explain() const;

 private:
  struct Storage;
  std::shared_ptr<const Storage> storage_;
};

}  // namespace nibblas
