#include "matmul/call.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "matmul/geometry.h"

namespace nibblas {
namespace {

[[noreturn]] void fail_on_shapes(const Dims& a, const Dims& b, std::string_view cause) {
  fail("a has shape {} and b has shape {}: {}", to_string(a), to_string(b), cause);
}

/// A view's strides in bytes for each axis of `shape`, to which it must broadcast.
Dims broadcast_strides(const TensorView& view, const Dims& shape, std::string_view what,
                       std::string_view target) {
  const int missing = shape.size() - view.rank();
  Dims strides = Dims::filled(shape.size(), 0);
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t extent = view.shape[axis];
    // One value is not spread along the columns: that is more often a mistake than meant.
    if (missing < 0 ||
        (extent != shape[missing + axis] && (extent != 1 || axis + 1 == view.rank()))) {
      fail("{} has shape {}, but the {} has shape {}", what, to_string(view.shape), target,
           to_string(shape));
    }
    if (extent > 1) strides[missing + axis] = view.strides[axis] * storage_bits(view.dtype) / 8;
  }
  return strides;
}

/// Which axes of a call's result stand for the rows and the columns. A vector operand has none.
struct MatrixAxes {
  int rows;
  int columns;

  template <class Byte, class View>
  Plane<Byte> plane(const View& view, const Dims& strides) const {
    return {static_cast<Byte*>(view.data), view.dtype, rows < 0 ? 0 : strides[rows],
            columns < 0 ? 0 : strides[columns]};
  }
};

class CallChecker {
 public:
  CallChecker(const Operand& a, const Operand& b, const MutableTensorView& out)
      : out_(out),
        footprint_((check_float(out.dtype, "out"), check_output(out, "out"))),
        a_(make_stack(a, Side::left, footprint_)),
        b_(make_stack(b, Side::right, footprint_)) {}

  const Stack& a() const { return a_; }
  const Stack& b() const { return b_; }

  /// `shape` is the output's, and its first `batch_rank` axes become the call's.
  Call start(const Dims& shape, int batch_rank, const MatmulOptions& options, Isa isa) {
    if (out_.shape != shape) {
      fail("out has shape {}, but the product has shape {}", to_string(out_.shape),
           to_string(shape));
    }
    axes_ = {a_.shape.size() > 1 ? batch_rank : -1, b_.shape.size() > 1 ? shape.size() - 1 : -1};
    Call call{{a_.first, b_.first,
               choose_compute(isa, a_.first.matrix, b_.first.matrix, options.accumulate)},
              std::vector<CallAxis>(batch_rank)};
    Epilogue& epilogue = call.first.epilogue;
    epilogue.activation = options.activation;
    const Dims strides = broadcast_strides(out_, shape, "out", "product");
    epilogue.out = axes_.plane<uint8_t>(out_, strides);
    for (int axis = 0; axis < batch_rank; ++axis) {
      call.axes[axis] = {.extent = shape[axis], .out = strides[axis]};
    }
    if (options.residual) set_residual(*options.residual, strides, call);
    return call;
  }

  /// Returns its strides along the axes of `shape`.
  Dims set_bias(const TensorView& bias, const Dims& shape, Call& call) const {
    check_float(bias.dtype, "bias");
    check_disjoint(footprint_, check_view(bias, "bias"), "bias");
    const Dims strides = broadcast_strides(bias, shape, "bias", "product");
    call.first.epilogue.bias = axes_.plane<const uint8_t>(bias, strides);
    return strides;
  }

 private:
  void set_residual(const TensorView& residual, const Dims& out_strides, Call& call) const {
    check_float(residual.dtype, "residual");
    const Footprint footprint = check_view(residual, "residual");
    const Dims strides = broadcast_strides(residual, out_.shape, "residual", "output");
    if (residual.data != out_.data || residual.dtype != out_.dtype || strides != out_strides) {
      check_disjoint(footprint_, footprint, "residual");
    }
    call.first.epilogue.residual = axes_.plane<const uint8_t>(residual, strides);
    for (size_t axis = 0; axis < call.axes.size(); ++axis) {
      call.axes[axis].residual = strides[static_cast<int>(axis)];
    }
  }

  const MutableTensorView& out_;
  Footprint footprint_;
  Stack a_;
  Stack b_;
  MatrixAxes axes_{};
};

/// Makes the axis part of the problem's rows, if it only continues them.
bool absorb(Problem& problem, const CallAxis& axis) {
  if (axis.extent == 1) return true;
  Matrix& a = problem.a.matrix;
  Epilogue& epilogue = problem.epilogue;
  const std::pair<int64_t*, int64_t> strides[] = {{&a.row_stride, axis.a.elements},
                                                  {&a.scale_map.rows.stride, axis.a.scales},
                                                  {&a.global_stride, axis.a.globals},
                                                  {&epilogue.bias.row_stride, axis.bias},
                                                  {&epilogue.residual.row_stride, axis.residual},
                                                  {&epilogue.out.row_stride, axis.out}};
  if (axis.b != StackStep()) return false;
  if (a.rows == 1) {
    for (const auto& [row_stride, step] : strides) *row_stride = step;
    a.scale_map.rows.group = 1;
  }
  const auto continues = [&](const auto& pair) { return pair.second == a.rows * *pair.first; };
  if (a.scale_map.rows.group != 1 || !std::ranges::all_of(strides, continues)) return false;
  a.rows *= axis.extent;
  return true;
}

std::vector<Range> rows_of(const Groups& groups, int64_t count, int64_t rows) {
  const bool ends = groups.kind == Groups::Kind::ends;
  const std::string_view what = ends ? "group_ends" : "group_sizes";
  if (std::ssize(groups.values) != count) {
    fail("{} has {} entries, but b has {} matrices", what, groups.values.size(), count);
  }
  std::vector<Range> ranges;
  int64_t total = 0;
  for (const int64_t value : groups.values) {
    if (value < (ends ? total : 0)) {
      fail("{}[{}] is {}, which makes that group's size negative", what, ranges.size(), value);
    }
    const int64_t size = ends ? value - total : value;
    if (size > rows - total) {
      fail("{}[{}] is {}, which goes past the {} rows of a", what, ranges.size(), value, rows);
    }
    total = ranges.emplace_back(Range{total, size}).end();
  }
  if (total != rows) fail("the groups of {} cover {} rows, but a has {}", what, total, rows);
  return ranges;
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b, Activation activation) {
  if (a.empty() || b.empty()) fail_on_shapes(a, b, "each needs at least one axis");
  if (a.back() != b[std::max(b.size() - 2, 0)]) fail_on_shapes(a, b, "their K differ");
  Dims shape;
  for (int back = std::max(a.size(), b.size()); back > 2; --back) {
    const int64_t left = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t right = back <= b.size() ? b[b.size() - back] : 1;
    if (left != right && left != 1 && right != 1) {
      fail_on_shapes(a, b, "their batch axes do not broadcast");
    }
    shape.push_back(left == 1 ? right : left);
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  if (activation == Activation::none) return shape;
  if (b.size() == 1 || b.back() % 2 != 0) {
    fail("{} pairs the columns, so b needs an even N, not shape {}", name(activation),
         to_string(b));
  }
  shape.back() /= 2;
  return shape;
}

void advance(Problem& problem, const CallAxis& axis, int64_t count) {
  advance(problem.a, axis.a, count);
  advance(problem.b, axis.b, count);
  problem.epilogue.bias.data += count * axis.bias;
  problem.epilogue.residual.data += count * axis.residual;
  problem.epilogue.out.data += count * axis.out;
}

void transpose_if_narrow(Problem& problem) {
  Epilogue& epilogue = problem.epilogue;
  if (problem.n() > kPanelRows / 2 || problem.m() <= kPanelRows ||
      epilogue.activation != Activation::none)
    return;
  std::swap(problem.a, problem.b);
  std::swap(epilogue.bias.row_stride, epilogue.bias.column_stride);
  std::swap(epilogue.residual.row_stride, epilogue.residual.column_stride);
  std::swap(epilogue.out.row_stride, epilogue.out.column_stride);
}

Call check_batched_call(const Operand& a, const Operand& b, const MutableTensorView& out,
                        const MatmulOptions& options, Isa isa) {
  CallChecker checker(a, b, out);
  const Stack& left = checker.a();
  const Stack& right = checker.b();
  const auto rank = static_cast<int>(std::max(left.steps.size(), right.steps.size()));
  Call call =
      checker.start(matmul_shape(left.shape, right.shape, options.activation), rank, options, isa);
  const Dims bias =
      options.bias ? checker.set_bias(*options.bias, matmul_shape(left.shape, right.shape), call)
                   : Dims::filled(rank, 0);
  const auto step = [](const Stack& stack, size_t from_back) {
    return from_back <= stack.steps.size() ? stack.steps[stack.steps.size() - from_back]
                                           : StackStep();
  };
  for (int axis = 0; axis < rank; ++axis) {
    call.axes[axis].a = step(left, rank - axis);
    call.axes[axis].b = step(right, rank - axis);
    call.axes[axis].bias = bias[axis];
  }
  while (!call.axes.empty() && absorb(call.first, call.axes.back())) call.axes.pop_back();
  return call;
}

Call check_grouped_call(const Operand& a, const Operand& b, const MutableTensorView& out,
                        const MatmulOptions& options, Isa isa) {
  CallChecker checker(a, b, out);
  const Dims& left = checker.a().shape;
  const Dims& right = checker.b().shape;
  if (left.size() != 2 || right.size() != 3)
    fail_on_shapes(left, right, "groups need [M, K] and [E, K, N]");
  Call call =
      checker.start(matmul_shape(left, right, options.activation).without(0), 0, options, isa);
  CallAxis& groups =
      call.axes.emplace_back(CallAxis{.extent = right[0], .b = checker.b().steps[0]});
  if (options.bias) {
    TensorView bias = *options.bias;
    if (bias.rank() == 3 && bias.strides.size() == 3 && bias.shape[1] == 1) {
      bias = {bias.data, bias.dtype, bias.shape.without(1), bias.strides.without(1)};
    }
    const Dims shape = right.without(1);
    if (bias.shape != shape && bias.shape != shape.without(0)) {
      fail("bias has shape {}, but must be [N] or [E, N] = {}", to_string(options.bias->shape),
           to_string(shape));
    }
    checker.set_bias(bias, shape, call);
    groups.bias = std::exchange(call.first.epilogue.bias.row_stride, 0);
  }
  return call;
}

std::vector<Problem> problems_of(const Call& call, const Groups& groups) {
  const std::vector<Range> ranges = rows_of(groups, call.axes[0].extent, call.first.m());
  std::vector<Problem> problems;
  for (int64_t group = 0; group < std::ssize(ranges); ++group) {
    const Range rows = ranges[group];
    if (rows.size == 0 || call.first.n() == 0) continue;
    Problem& problem = problems.emplace_back(call.first);
    advance(problem, call.axes[0], group);
    problem.a.matrix = problem.a.matrix.slice(rows);
    problem.epilogue.residual.data = problem.epilogue.residual.at(rows.begin, 0);
    problem.epilogue.out.data = problem.epilogue.out.at(rows.begin, 0);
  }
  return problems;
}

}  // namespace nibblas
