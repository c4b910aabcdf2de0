#include "dist/whole_call.h"

#include <vector>

#include "dist/job.h"
#include "matmul/call.h"
#include "matmul/operation.h"

namespace nibblas::dist {
namespace {

Problem problem_of(const Operand& a, const Operand& b, const MatmulOptions& options, Isa isa) {
  Problem problem{make_stack(a, Side::left).first, make_stack(b, Side::right).first};
  problem.compute = choose_compute(isa, problem.a.matrix, problem.b.matrix, options.accumulate);
  problem.epilogue.activation = options.activation;
  return problem;
}

}  // namespace

std::optional<Tiling> checked_tiling(const Operand& a, const Operand& b,
                                     std::span<const int64_t> group_sizes,
                                     const MatmulOptions& options, const Context& context) {
  if (!options.tiling) return std::nullopt;
  std::vector<Problem> problems(group_sizes.size(), problem_of(a, b, options, *context.isa));
  for (size_t i = 0; i < problems.size(); ++i) problems[i].a.matrix.rows = group_sizes[i];
  if (shape_of(b).size() == 2) transpose_if_narrow(problems[0]);
  const Plan plan(problems, options.tiling, context);
  return plan.regions().empty() ? options.tiling : plan.regions().front().tiling;
}

void trace_product(Terms& terms, const Operand& a, const Operand& b, const TensorView& out,
                   int64_t rows, const MatmulOptions& options) {
  job_of(terms).trace([&](std::string_view name) {
    const Problem problem = problem_of(a, b, options, *terms.context().isa);
    Operation operation = describe_operation(name, {traced(a), traced(b), out});
    operation.operations = 2 * static_cast<double>(rows) * static_cast<double>(problem.n()) *
                           static_cast<double>(problem.b.matrix.depth);
    operation.kernel = describe(problem.compute).name;
    if (options.tiling) operation.tiling = to_string(*options.tiling);
    return operation;
  });
}

void trace_move(Terms& terms, const Operand& x, const Operand& out) {
  job_of(terms).trace(
      [&](std::string_view name) { return describe_operation(name, {traced(x), traced(out)}); });
}

}  // namespace nibblas::dist
