// Turns each kind of call into a list of problems for the driver.

#include "nibblas/matmul.h"

#include <algorithm>

#include "core/check.h"
#include "core/index.h"
#include "core/parallel.h"
#include "formats/traced_call.h"
#include "matmul/call.h"
#include "matmul/default_tiling.h"
#include "matmul/driver.h"
#include "matmul/operation.h"
#include "matmul/tuned.h"

namespace nibblas {
namespace {

/// Larger batches run in turns, so that their lists stay small.
constexpr int64_t kProblemsAtOnce = 2048;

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

Tiling tiling_for(const Problem& problem, const Context& context) {
  const int workers = workers_for(estimate_nanoseconds(problem), context);
  return choose_tiling(problem, context.resolved_isa(), workers, workers);
}

}  // namespace

void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, const Context& context) {
  Call call = check_batched_call(a, b, out, options, context.resolved_isa());
  const std::span<Problem> first(&call.first, element_count(out.shape) == 0 ? 0 : 1);
  const auto tuned = call.axes.empty() ? tuned_tiling(a, b, call.first, 0, context) : std::nullopt;
  if (call.axes.empty()) transpose_if_narrow(call.first);
  const auto plan = [&](std::span<const Problem> some) {
    return make_plan(some, options.tiling, tuned, context);
  };
  const TracedCall traced(
      context, [&] { return describe_matmul("matmul", a, b, out, call.first, plan(first)); });
  if (first.empty() || call.axes.empty()) return run(plan(first), first, traced.context());

  Dims batch;
  for (const CallAxis& axis : call.axes) batch.push_back(axis.extent);
  const Range all{0, element_count(batch)};
  for (int64_t turn = 0; turn * kProblemsAtOnce < all.size; ++turn) {
    const Range part = all.piece(turn, kProblemsAtOnce);
    std::vector<Problem> problems(part.size, call.first);
    for (int64_t i = 0; i < part.size; ++i) {
      const Dims position = position_of(part.begin + i, batch);
      for (int axis = 0; axis < batch.size(); ++axis) {
        advance(problems[i], call.axes[axis], position[axis]);
      }
      transpose_if_narrow(problems[i]);
    }
    run(plan(problems), problems, traced.context());
  }
}

void grouped_matmul(const Operand& a, const Operand& b, const Groups& groups,
                    const MutableTensorView& out, const MatmulOptions& options,
                    const Context& context) {
  const Call call = check_grouped_call(a, b, out, options, context.resolved_isa());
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
  const auto tuned = tuned_tiling(a, b, call.first, std::ssize(ranges), context);
  const Plan plan = make_plan(problems, options.tiling, tuned, context);
  const TracedCall traced(
      context, [&] { return describe_matmul("grouped_matmul", a, b, out, call.first, plan); });
  run(plan, problems, traced.context());
}

MatmulMethod explain_matmul(const Operand& a, const Operand& b, const MatmulOptions& options,
                            const Context& context) {
  const Stack left = make_stack(a, Side::left);
  const Stack right = make_stack(b, Side::right);
  matmul_shape(left.shape, right.shape, options.activation);
  Problem problem{left.first, right.first,
                  choose_compute(context.resolved_isa(), left.first.matrix, right.first.matrix,
                                 options.accumulate)};
  problem.epilogue.activation = options.activation;
  const auto tuned = tuned_tiling(a, b, problem, 0, context);
  transpose_if_narrow(problem);
  const std::string_view compute = describe(problem.compute).name;
  if (options.tiling) return {compute, *options.tiling};
  if (!tuned) return {compute, tiling_for(problem, context)};
  return {compute, make_plan({&problem, 1}, {}, tuned, context).regions().front().tiling};
}

Tiling default_tiling(int64_t m, int64_t n, int64_t k, const Context& context) {
  element_count({k});
  element_count({m, n});
  const auto source = [&](int64_t rows) {
    return Source{{.format = &describe(Format::mxfp4),
                   .dtype = DType::e2m1,
                   .bits = 4,
                   .rows = rows,
                   .depth = k}};
  };
  return tiling_for({source(m), source(n), Compute::int8_exact}, context);
}

}  // namespace nibblas
