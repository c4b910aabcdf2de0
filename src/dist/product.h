#pragma once

#include <optional>

#include "dist/arguments.h"
#include "dist/rect.h"

namespace nibblas::dist {

/// Kernels take rows and columns this many at a time.
inline constexpr int64_t kRowStep = 16;
inline constexpr int64_t kColumnStep = 48;
/// matmul expands b again for each tile of this height anyway, so such parts cost nothing more.
inline constexpr int64_t kTileRows = 1024;

/// One rank's matmul, checked once and then computed in parts. An element's bits do not depend on
/// how the parts are cut.
class Product {
 public:
  /// Where K is split, bias and residual wait for the sum over ranks.
  enum class Kind : uint8_t { whole, partial };

  /// `a` stands for the left operand's format and K, and `rows` is its whole height. `b` and
  /// `options` must outlive this.
  Product(Kind kind, const Operand& a, int64_t rows, const Operand& b, const MutableTensorView& out,
          const MatmulOptions& options, const Outputs& outputs, const Context& context);

  int64_t rows() const { return rows_; }
  /// Of the result, after any activation.
  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }
  const Operand& b() const { return b_; }
  /// As a matrix with a row stride of 0.
  const std::optional<TensorView>& bias() const { return bias_; }

  /// out = the part `where` of the result. `a` has just those rows. `copy` gets it too, and then
  /// both need contiguous rows.
  void multiply(const Operand& a, const Rect& where, const MutableTensorView& out,
                const Context& context, const MutableTensorView* copy = nullptr) const;

 private:
  Kind kind_;
  const Operand& b_;
  const MatmulOptions& options_;
  int64_t rows_;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t b_columns_ = 0;
  std::optional<Tiling> tiling_;
  std::optional<TensorView> bias_;
  std::optional<TensorView> residual_;
};

/// A prepacked operand can be sliced along its columns alone.
Operand slice_of(const Operand& operand, int axis, const Interval& part);

/// How many rounds hide a call's messages, if the ranks' products take about this long.
class RoundCount {
 public:
  /// `wanted` is the caller's option, and the product here is m x n x k.
  RoundCount(Terms& terms, int wanted, int64_t m, int64_t n, int64_t k);

  bool is_chosen() const { return wanted_ == 0; }
  /// The same on every rank. Unless the caller gave a number, it is at most `useful`.
  int agreed(const Window& window, int64_t useful) const;

 private:
  int wanted_;
  Term microseconds_;
};

}  // namespace nibblas::dist
