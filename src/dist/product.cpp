#include "dist/product.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "dist/stream_rows.h"
#include "dist/whole_call.h"
#include "matmul/call.h"
#include "matmul/driver.h"
#include "matmul/tuned.h"
#include "nibblas/slice.h"

namespace nibblas::dist {
namespace {

/// Each strip goes on from `out` to `copy` at once, so it is not read back from memory.
void matmul_into_both(const Operand& a, const Operand& b, const MutableTensorView& out,
                      const MutableTensorView& copy, const MatmulOptions& options,
                      const Context& context) {
  const int64_t fold = options.activation == Activation::none ? 1 : 2;
  const std::function<void(Range, Range)> pass_on = [&](Range rows, Range columns) {
    const Rect strip{{rows.begin, rows.end()}, {columns.begin / fold, columns.end() / fold}};
    stream_rows(*context.isa, part_of(out, strip), part_of(copy, strip));
  };
  Problem problem = check_batched_call(a, b, out, options, *context.isa).first;
  problem.epilogue.then = &pass_on;
  const std::optional<Tiling> tuned = tuned_tiling(a, b, problem, 0, context);
  run(make_plan({&problem, 1}, options.tiling, tuned, context), {&problem, 1}, context);
}

}  // namespace

Product::Product(Kind kind, const Operand& a, int64_t rows, const Operand& b,
                 const MutableTensorView& out, const MatmulOptions& options, const Outputs& outputs,
                 const Context& context)
    : kind_(kind), b_(b), options_(options), rows_(rows) {
  const Dims b_shape = shape_of(b);
  if (b_shape.size() != 2) fail("b must be a matrix, not of shape {}", to_string(b_shape));
  outputs.check_input(b, "b");
  if (kind == Kind::partial && options.activation != Activation::none)
    fail("an activation cannot be applied where K is split");
  depth_ = b_shape[0];
  b_columns_ = b_shape[1];
  columns_ = matmul_shape(shape_of(a), b_shape, options.activation)[1];
  // It checks the operands, and computes nothing.
  explain_matmul(a, b, {.tiling = Tiling(), .accumulate = options.accumulate}, context);
  tiling_ = checked_tiling(a, b, {&rows, 1}, options, context);

  if (options.bias) {
    outputs.check_input(*options.bias, "bias");
    if (options.bias->shape != Dims{b_columns_} && options.bias->shape != Dims{1, b_columns_}) {
      fail("bias has shape {}, but b has {} columns", to_string(options.bias->shape), b_columns_);
    }
    bias_ = broadcast(*options.bias, rows, b_columns_, "bias");
  }
  if (kind == Kind::whole) residual_ = checked_residual(options, rows, columns_, out, outputs);
}

void Product::multiply(const Operand& a, const Rect& where, const MutableTensorView& out,
                       const Context& context, const MutableTensorView* copy) const {
  if (where.empty()) return;
  const int64_t fold = b_columns_ / columns_;
  const Interval columns{where.columns.begin * fold, where.columns.end * fold};
  MatmulOptions options;
  options.tiling = tiling_;
  options.activation = options_.activation;
  options.accumulate = options_.accumulate;
  if (bias_ && kind_ == Kind::whole) options.bias = part_of(*bias_, {{0, 1}, columns});
  if (residual_) options.residual = part_of(*residual_, where);
  const Operand b = columns.size() == b_columns_ ? b_ : slice_of(b_, 1, columns);
  if (copy != nullptr) return matmul_into_both(a, b, out, *copy, options, context);
  matmul(a, b, out, options, context);
}

Operand slice_of(const Operand& operand, int axis, const Interval& part) {
  if (const auto* dense = std::get_if<TensorView>(&operand))
    return slice(*dense, axis, part.begin, part.end);
  if (const auto* packed = std::get_if<Prepacked>(&operand))
    return packed->columns(part.begin, part.end);
  return slice(std::get<BlockView>(operand), axis, part.begin, part.end);
}

RoundCount::RoundCount(Terms& terms, int wanted, int64_t m, int64_t n, int64_t k)
    : wanted_(wanted) {
  // Rough on purpose. Reading and expanding b takes as long as multiplying it by this many rows.
  constexpr int64_t kRowsPerRead = 32;
  constexpr double kProductsPerMicrosecond = 500e3;
  const double products =
      static_cast<double>(m + kRowsPerRead) * static_cast<double>(n) * static_cast<double>(k);
  const int threads = terms.context().threads;
  state_rounds(terms, wanted);
  microseconds_ =
      terms.tell(static_cast<int64_t>(std::min(products / kProductsPerMicrosecond / threads, 1e9)));
}

int RoundCount::agreed(const Window& window, int64_t useful) const {
  // One round's product hides nothing, and each round starts messages and a matmul. The sum of the
  // two losses is least at a square root.
  constexpr double kMicrosecondsPerRound = 30;
  constexpr int64_t kMostRounds = 16;
  if (wanted_ > 0) return wanted_;
  // Within a host nothing travels while a rank computes, so rounds would gain nothing.
  if (!window.uses_messages()) return 1;
  int64_t longest = 0;
  for (int rank = 0; rank < window.size(); ++rank)
    longest = std::max(longest, window.told(microseconds_, rank));
  const auto best = static_cast<int64_t>(std::sqrt(longest / kMicrosecondsPerRound));
  return static_cast<int>(std::clamp<int64_t>(std::min(best, useful), 1, kMostRounds));
}

}  // namespace nibblas::dist
