#include "dist/add.h"
#include "dist/bands.h"
#include "dist/whole_call.h"
#include "nibblas/dist/rounds.h"

namespace nibblas::dist {
namespace {

Rows prepare_dispatch(Terms& terms, const Route& route, const Operand& x, const Outputs& outputs) {
  outputs.check_rows(x, "x");
  Rows tokens = Rows::of(x, terms.context());
  check_count(tokens.count(), "x", route.tokens(), "tokens");
  state_route(terms, route);
  tokens.format().state(terms);
  terms.same("K", tokens.format().depth);
  terms.reserve(DType::uint8, route.storage().sent_starts.back(), tokens.format().pitch());
  return tokens;
}

/// Calls then(round) once a round's rows are in `sorted`.
void run_dispatch(Window& window, const Route& route, const Bands& bands, const Rows& tokens,
                  const Rows& sorted, const std::function<void(int)>& then) {
  const RowFormat& format = tokens.format();
  for (int source = 0; source < window.size(); ++source) {
    for (int round = 0; round < bands.rounds(); ++round)
      window.expect(source, round, DType::uint8, bands.count(source, round), format.pitch());
  }
  const auto send = [&](int round) {
    for (int i = 1; i <= window.size(); ++i) {
      const int reader = (window.rank() + i) % window.size();
      const Interval sent = bands.sent(reader, round);
      const MutableTensorView bytes = window.allocate(DType::uint8, sent.size(), format.pitch());
      const Rows part(format, bytes.data, sent.size());
      for_each_row({sent.size(), format.pitch() / 4}, 1, window.context(), [&](int64_t row, int) {
        tokens.copy_row(route.storage().sent_tokens[sent.begin + row], part, row);
      });
      window.publish(reader, round, bytes);
    }
  };
  const auto receive = [&](int round) {
    for (int source = 0; source < window.size(); ++source) {
      const TensorView bytes = window.part(source, round);
      const Rows part(format, bytes.data, bytes.shape[0]);
      bands.for_each_run(source, round, [&](const Interval& rows, int64_t first) {
        part[{first, first + rows.size()}].copy_to(sorted[rows], window.context());
      });
    }
    if (then) then(round);
  };
  run_rounds(window, {{"publish", bands.rounds(), {}, send},
                      {then ? "multiply" : "collect", bands.rounds(), 0, receive}});
}

}  // namespace

void dispatch(Communicator& comm, const Route& route, const Operand& x, const MutableOperand& out,
              const Context& context) {
  Rows tokens;
  Rows sorted;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    tokens = prepare_dispatch(terms, route, x, outputs);
    sorted = Rows::of(out, tokens.format(), route.rows(), "out");
    trace_move(terms, x, sorted.operand());
  };
  const auto body = [&](Window& window) {
    run_dispatch(window, route, {window, route, 1}, tokens, sorted, nullptr);
  };
  comm.exchange("dispatch", prepare, body, context);
}

void dispatch_matmul(Communicator& comm, const Route& route, const Operand& x, const Operand& b,
                     const MutableTensorView& out, const Options& options, const Context& context) {
  Rows tokens;
  std::optional<ExpertProduct> product;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    tokens = prepare_dispatch(terms, route, x, outputs);
    check_count(out.shape[0], "out", route.rows(), "rows");
    product.emplace(terms, route, tokens.format(), b, out, options, outputs);
    trace_product(terms, x, b, out, route.rows(), options.matmul);
  };
  const auto body = [&](Window& window) {
    const Bands bands = product->bands(window);
    const Rows sorted = scratch_rows(window, tokens.format(), route.rows());
    run_dispatch(window, route, bands, tokens, sorted, [&](int round) {
      const Interval rows = bands.received(round);
      product->multiply(bands, round, sorted[rows], part_of(out, {rows, {0, out.shape[1]}}),
                        window.context());
    });
  };
  comm.exchange("dispatch_matmul", prepare, body, context);
}

}  // namespace nibblas::dist
