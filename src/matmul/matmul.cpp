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
  std::vector<Problem> problems = problems_of(call, groups);
  const auto tuned = tuned_tiling(a, b, call.first, call.axes[0].extent, context);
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
