#include "dist/arguments.h"

#include "core/check.h"
#include "formats/block_views.h"
#include "nibblas/dist/rounds.h"

namespace nibblas::dist {
namespace {

void check_matrix(const Dims& shape, std::string_view what) {
  if (shape.size() != 2) fail("{} must be a matrix, not of shape {}", what, to_string(shape));
}

}  // namespace

void Outputs::check(const Footprint& input, std::string_view what) const {
  for (int i = 0; i < count_; ++i) check_disjoint(parts_[i], input, what);
}

void Outputs::add(const MutableTensorView& out, std::string_view what) {
  check_float(out.dtype, what);
  check_matrix(out.shape, what);
  const Footprint footprint = check_output(out, what);
  check(footprint, what);
  parts_[count_++] = footprint;
}

void Outputs::add(const MutableOperand& out, std::string_view what) {
  if (const auto* dense = std::get_if<MutableTensorView>(&out)) return add(*dense, what);
  const BlockView blocks = std::get<MutableBlockView>(out);
  check_matrix(blocks.shape(), what);
  const std::array<Footprint, 3> footprints = check_view(blocks, what);
  for (const Footprint& footprint : footprints) check(footprint, what);
  for (const Footprint& footprint : footprints) parts_[count_++] = footprint;
}

void Outputs::check_input(const TensorView& input, std::string_view what) const {
  check_float(input.dtype, what);
  check(check_view(input, what), what);
}

void Outputs::check_input(const Operand& input, std::string_view what) const {
  if (const auto* dense = std::get_if<TensorView>(&input)) return check_input(*dense, what);
  if (const auto* blocks = std::get_if<BlockView>(&input)) {
    for (const Footprint& footprint : check_view(*blocks, what)) check(footprint, what);
  }
}

void Outputs::check_rows(const Operand& a, std::string_view what) const {
  if (std::holds_alternative<Prepacked>(a)) fail<TypeError>("{} cannot be prepacked", what);
  check_matrix(shape_of(a), what);
  check_input(a, what);
  if (const auto* blocks = std::get_if<BlockView>(&a); blocks != nullptr && blocks->axis != 1)
    fail("{} must be blocked along K, its last axis: use .T, or quantize with axis=-1", what);
}

TensorView broadcast(const TensorView& view, int64_t rows, int64_t columns, std::string_view what) {
  TensorView matrix(view.data, view.dtype, {rows, columns}, {0, 0});
  bool fits = view.rank() <= 2;
  for (int axis = 0; fits && axis < view.rank(); ++axis) {
    const int target = axis + 2 - view.rank();
    if (view.shape[axis] == 1 && target == 0) continue;
    fits = view.shape[axis] == matrix.shape[target];
    matrix.strides[target] = view.strides[axis];
  }
  if (!fits) {
    fail("{} has shape {}, which does not broadcast to {}", what, to_string(view.shape),
         to_string(matrix.shape));
  }
  return matrix;
}

std::optional<TensorView> checked_residual(const MatmulOptions& options, int64_t rows,
                                           int64_t columns, const MutableTensorView& out,
                                           const Outputs& outputs) {
  if (!options.residual) return std::nullopt;
  const TensorView& given = *options.residual;
  const bool is_out = given.data == out.data && given.dtype == out.dtype &&
                      given.shape == out.shape && given.strides == out.strides;
  if (!is_out) outputs.check_input(given, "residual");
  return broadcast(given, rows, columns, "residual");
}

void check_extent(const MutableTensorView& out, int axis, int64_t extent) {
  if (out.shape[axis] == extent) return;
  fail("out has shape {}, but must have {} {}", to_string(out.shape), extent,
       axis == 0 ? "rows" : "columns");
}

void state_rounds(Terms& terms, int rounds) {
  if (rounds < 0 || rounds > kMaxRounds)
    fail("rounds must be 1 to {}, or 0 to choose, not {}", kMaxRounds, rounds);
  terms.same("rounds", rounds);
}

void state_presence(Terms& terms, std::string_view what, bool is_given) {
  terms.same(what, is_given ? 1 : 0,
             [](int64_t given) { return std::string_view(given != 0 ? "given" : "missing"); });
}

}  // namespace nibblas::dist
