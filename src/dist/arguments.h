// Everything that could make a rank refuse a call is found here, before the ranks meet.
#pragma once

#include <optional>
#include <string_view>

#include "core/views.h"
#include "nibblas/dist/operators.h"

namespace nibblas::dist {

/// The memory that a call writes.
class Outputs {
 public:
  /// Checks a matrix of floats, or the rows of an operand. It must lie apart from those before it.
  void add(const MutableTensorView& out, std::string_view what);
  void add(const MutableOperand& out, std::string_view what);

  /// Checks an input, which must lie apart from all of them.
  void check_input(const TensorView& input, std::string_view what) const;
  void check_input(const Operand& input, std::string_view what) const;
  /// The same for a matrix that is dense, or blocked along its rows.
  void check_rows(const Operand& a, std::string_view what) const;

 private:
  void check(const Footprint& input, std::string_view what) const;

  Footprint parts_[4];
  int count_ = 0;
};

/// `view` as a matrix of this shape, over whose rows it may be repeated.
TensorView broadcast(const TensorView& view, int64_t rows, int64_t columns, std::string_view what);

/// Checks a residual for a result of `rows` x `columns`. It may be `out` itself.
std::optional<TensorView> checked_residual(const MatmulOptions& options, int64_t rows,
                                           int64_t columns, const MutableTensorView& out,
                                           const Outputs& outputs);

/// Checks that out has this many rows or columns.
void check_extent(const MutableTensorView& out, int axis, int64_t extent);

/// Checks the option, and makes it the same on every rank.
void state_rounds(Terms& terms, int rounds);

/// Makes every rank give an argument, or none.
void state_presence(Terms& terms, std::string_view what, bool is_given);

}  // namespace nibblas::dist
