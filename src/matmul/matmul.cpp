#include "nibblas/matmul.h"

#include "core/check.h"
#include "core/views.h"
#include "formats/block_views.h"
#include "matmul/driver.h"

namespace nibblas {
namespace {

Source checked_source(const Operand& operand, Side side, const Footprint& out) {
  if (const auto* prepacked = std::get_if<Prepacked>(&operand)) {
    if (side == Side::left) fail<TypeError>("only the right operand, b, can be prepacked");
    return prepacked->storage().source;
  }
  const auto& view = std::get<BlockView>(operand);
  const std::string_view what = side == Side::left ? "a" : "b";
  for (const Footprint& part : check_view(view, what)) check_disjoint(out, part, what);
  return make_source(view, side);
}

void set_bias(const TensorView& bias, const Footprint& out, Problem& problem) {
  check_float(bias.dtype, "bias");
  check_disjoint(out, check_view(bias, "bias"), "bias");
  if (bias.shape != Dims{problem.n()}) {
    fail("bias has shape {}, but the product has {} columns", to_string(bias.shape), problem.n());
  }
  problem.epilogue.bias = bias.data;
  problem.epilogue.bias_dtype = bias.dtype;
  problem.epilogue.bias_stride = bias.strides[0];
}

}  // namespace

void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, const Context& context) {
  check_float(out.dtype, "out");
  const Footprint footprint = check_output(out, "out");
  Problem problem{
      checked_source(a, Side::left, footprint), checked_source(b, Side::right, footprint), {}};
  if (problem.b.matrix.depth != problem.k()) {
    fail("a has shape [{}, {}] and b has shape [{}, {}]: their K differ", problem.m(), problem.k(),
         problem.b.matrix.depth, problem.n());
  }
  if (out.shape != Dims{problem.m(), problem.n()}) {
    fail("out has shape {}, but the product has shape [{}, {}]", to_string(out.shape), problem.m(),
         problem.n());
  }
  problem.epilogue = {.out = out.data,
                      .out_dtype = out.dtype,
                      .row_stride = out.strides[0],
                      .column_stride = out.strides[1]};
  if (options.bias) set_bias(*options.bias, footprint, problem);

  const Task whole{0, {0, problem.m()}, {0, problem.n()}};
  run(Plan({&whole, 1}, problem.k(), options.tiling, context), {&problem, 1}, context);
}

}  // namespace nibblas
