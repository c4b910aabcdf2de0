// Checks a call as the CPU does, and runs its problems one after another.

#include "core/index.h"
#include "cuda/product.h"
#include "matmul/call.h"

namespace nibblas::cuda {
namespace {

/// The kernel for few rows counts a row's bytes in 32 bits.
constexpr int64_t kLongestDepth = 1 << 29;

void check_operand(const Operand& operand, std::string_view what) {
  if (const auto* dense = std::get_if<TensorView>(&operand)) return check_memory(*dense, what);
  if (const auto* blocks = std::get_if<BlockView>(&operand)) return check_memory(*blocks, what);
  fail<TypeError>("{} is prepacked for the CPU: on a GPU, pass it as it is stored", what);
}

void check_for_device(const Operand& a, const Operand& b, const MutableTensorView& out,
                      const MatmulOptions& options, int64_t depth) {
  if (options.tiling) fail("a tiling does not apply on a GPU");
  if (depth > kLongestDepth) fail("K is {}, and the limit on a GPU is {}", depth, kLongestDepth);
  check_operand(a, "a");
  check_operand(b, "b");
  check_memory(out, "out");
  if (options.bias) check_memory(*options.bias, "bias");
  if (options.residual) check_memory(*options.residual, "residual");
}

void run_problem(Problem problem, const PanelLimits& limits, Stream stream) {
  transpose_if_narrow(problem);
  const Product product(problem, limits, stream);
  if (problem.compute == Compute::int8_exact) return multiply_folded(product);
  if (problem.compute != Compute::float64) return multiply_bounded(product);
  multiply_in_float64(product, {0, problem.m()}, {0, problem.n()});
}

}  // namespace

void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, const PanelLimits& limits, Stream stream) {
  const Call call = check_batched_call(a, b, out, options, Isa::portable);
  check_for_device(a, b, out, options, call.first.k());
  if (element_count(out.shape) == 0) return;
  Dims batch;
  for (const CallAxis& axis : call.axes) batch.push_back(axis.extent);
  for (int64_t i = 0; i < element_count(batch); ++i) {
    Problem problem = call.first;
    const Dims position = position_of(i, batch);
    for (int axis = 0; axis < batch.size(); ++axis)
      advance(problem, call.axes[axis], position[axis]);
    run_problem(problem, limits, stream);
  }
}

void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, Stream stream) {
  matmul(a, b, out, options, PanelLimits(), stream);
}

void grouped_matmul(const Operand& a, const Operand& b, const Groups& groups,
                    const MutableTensorView& out, const MatmulOptions& options, Stream stream) {
  const Call call = check_grouped_call(a, b, out, options, Isa::portable);
  check_for_device(a, b, out, options, call.first.k());
  for (const Problem& problem : problems_of(call, groups)) run_problem(problem, {}, stream);
}

}  // namespace nibblas::cuda
