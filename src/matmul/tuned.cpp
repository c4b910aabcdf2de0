#include "matmul/tuned.h"

namespace nibblas {
namespace {

OperandKind kind_of(const Operand& operand, const Source& source, Side side) {
  using Order = OperandKind::Order;
  OperandKind kind;
  if (const auto* blocks = std::get_if<BlockView>(&operand)) {
    kind = {.format = blocks->format, .layout = blocks->layout};
  } else if (source.matrix.format != nullptr) {
    kind.format = std::get<Prepacked>(operand).format();
  } else {
    kind = {.format = {}, .dense = source.matrix.dtype};
  }
  // A's rows run along K, and B's across it.
  kind.order = source.packed                                  ? Order::packed
               : source.is_k_outer() == (side == Side::right) ? Order::row
                                                              : Order::column;
  return kind;
}

}  // namespace

TuningKey tuning_key(const Operand& a, const Operand& b, const Problem& whole, int64_t groups,
                     const Context& context) {
  return {whole.m(),
          whole.n(),
          whole.k(),
          groups,
          kind_of(a, whole.a, Side::left),
          kind_of(b, whole.b, Side::right),
          whole.compute == Compute::float64,
          context.resolved_isa(),
          context.resolved_threads()};
}

TuningTable& tuning_table(const Context& context) {
  return context.tuning != nullptr ? *context.tuning : stored_tunings();
}

std::optional<Tiling> tuned_tiling(const Operand& a, const Operand& b, const Problem& whole,
                                   int64_t groups, const Context& context) {
  const TuningTable& table = tuning_table(context);
  if (whole.m() == 0 || whole.n() == 0 || !table.has_shape(whole.m(), whole.n(), whole.k()))
    return {};
  return table.find(tuning_key(a, b, whole, groups, context));
}

}  // namespace nibblas
