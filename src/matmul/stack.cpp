#include "matmul/stack.h"

#include "core/check.h"
#include "formats/block_views.h"

namespace nibblas {
namespace {

std::string_view name(Side side) { return side == Side::left ? "a" : "b"; }

int k_axis_of(const Dims& shape, Side side) {
  if (shape.empty()) fail("{} has no axes, but must be a vector, a matrix or a batch", name(side));
  return std::max(shape.size() - (side == Side::left ? 1 : 2), 0);
}

std::vector<StackStep> element_steps(const TensorView& view) {
  std::vector<StackStep> steps(std::max(view.rank() - 2, 0));
  for (int axis = 0; axis < view.rank() - 2; ++axis) {
    if (view.shape[axis] > 1) steps[axis].elements = view.strides[axis];
  }
  return steps;
}

Stack stack_of(const TensorView& view, Side side, const Footprint& out) {
  check_float(view.dtype, name(side));
  check_disjoint(out, check_view(view, name(side)), name(side));
  return {{as_matrix(view, k_axis_of(view.shape, side))}, view.shape, element_steps(view)};
}

Stack stack_of(const BlockView& view, Side side, const Footprint& out) {
  const bool left = side == Side::left;
  for (const Footprint& part : check_view(view, name(side))) check_disjoint(out, part, name(side));
  if (const int k_axis = k_axis_of(view.shape(), side); view.axis != k_axis) {
    fail(
        "{} has shape {} and is blocked along axis {}, but matmul needs blocks along K, axis {} "
        "of {}: pass it transposed (.T or .mT; transposed() in C++), or quantize it with axis={}",
        name(side), to_string(view.shape()), view.axis, k_axis,
        left ? "[..., M, K]" : "[..., K, N]", left ? -1 : -2);
  }
  Stack stack{{as_matrix(view, name(side))}, view.shape(), element_steps(view.codes)};
  for (int axis = 0; axis < view.rank() - 2; ++axis) {
    if (view.shape()[axis] > 1) stack.steps[axis].scales = view.scale_strides[axis];
    if (view.global_scale.data != nullptr && view.global_scale.shape[axis] > 1) {
      stack.steps[axis].globals = view.global_scale.strides[axis];
    }
  }
  return stack;
}

Stack stack_of(const Prepacked& packed, Side side, const Footprint&) {
  if (side == Side::left) fail<TypeError>("only the right operand, b, can be prepacked");
  return packed.storage().stack;
}

}  // namespace

void advance(Source& source, const StackStep& step, int64_t count) {
  Matrix& matrix = source.matrix;
  matrix.origin += count * step.elements;
  if (matrix.scales != nullptr) matrix.scales += count * step.scales;
  if (matrix.globals != nullptr) matrix.globals += 4 * count * step.globals;
  if (source.packed) source.packed = source.packed->from(count * step.panels, 0);
}

Stack make_stack(const Operand& operand, Side side, const Footprint& out) {
  return std::visit([&](const auto& kind) { return stack_of(kind, side, out); }, operand);
}

Dims shape_of(const Operand& operand) {
  if (const auto* dense = std::get_if<TensorView>(&operand)) return dense->shape;
  if (const auto* blocks = std::get_if<BlockView>(&operand)) return blocks->shape();
  return std::get<Prepacked>(operand).shape();
}

}  // namespace nibblas
