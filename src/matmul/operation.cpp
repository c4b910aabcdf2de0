#include "matmul/operation.h"

namespace nibblas {

TracedTensor traced(const Operand& operand) {
  if (const auto* blocks = std::get_if<BlockView>(&operand)) return *blocks;
  if (const auto* dense = std::get_if<TensorView>(&operand)) return *dense;
  const auto& packed = std::get<Prepacked>(operand);
  return {packed.shape(), packed.is_dense() ? name(packed.dtype()) : name(packed.format()),
          packed.bytes()};
}

Operation describe_matmul(std::string_view name, const Operand& a, const Operand& b,
                          const TensorView& out, const Problem& first, const Plan& plan) {
  Operation operation = describe_operation(name, {traced(a), traced(b), out});
  const int sums_per_output = first.epilogue.activation == Activation::none ? 1 : 2;
  operation.operations = 2.0 * sums_per_output * static_cast<double>(element_count(out.shape)) *
                         static_cast<double>(first.k());
  operation.kernel = describe(first.compute).name;
  if (!plan.regions().empty()) operation.tiling = to_string(plan.regions().front().tiling);
  return operation;
}

}  // namespace nibblas
