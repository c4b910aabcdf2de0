#include <vector>

#include "core/check.h"
#include "dist/add.h"
#include "dist/bands.h"
#include "dist/job.h"
#include "formats/dense.h"
#include "nibblas/dist/rounds.h"

namespace nibblas::dist {
namespace {

void prepare_combine(Terms& terms, const Route& route, const RowFormat& results,
                     const std::optional<TensorView>& weights, const MutableTensorView& out,
                     const Outputs& outputs) {
  check_count(out.shape[0], "out", route.tokens(), "tokens");
  check_extent(out, 1, results.depth);
  if (weights) {
    outputs.check_input(*weights, "weights");
    if (const Dims shape{route.tokens(), route.storage().top_k}; weights->shape != shape) {
      fail("weights has shape {}, but expert_ids has shape {}", to_string(weights->shape),
           to_string(shape));
    }
  }
  state_route(terms, route);
  results.state(terms);
  terms.same("N", results.depth);
  terms.reserve(DType::uint8, route.rows(), results.pitch());
}

void add_choices(Window& window, const Route::Storage& route, const Bands& bands, DType dtype,
                 const std::optional<TensorView>& weights, const MutableTensorView& out) {
  std::vector<const uint8_t*> rows(route.sent_tokens.size());
  for (int round = 0; round < bands.rounds(); ++round) {
    for (int source = 0; source < window.size(); ++source) {
      const TensorView bytes = window.part(source, round);
      const int64_t first = bands.sent(source, round).begin;
      for (int64_t i = 0; i < bytes.shape[0]; ++i)
        rows[first + i] = static_cast<const uint8_t*>(bytes.data) + i * bytes.strides[0];
    }
  }
  const Context& context = window.context();
  std::vector<std::vector<Addend>> lists(context.threads);
  for_each_row(out.shape, route.top_k, context, [&](int64_t token, int worker) {
    std::vector<Addend>& addends = lists[worker];
    addends.clear();
    for (int64_t k = 0; k < route.top_k; ++k) {
      const int64_t row = route.row_of_choice[token * route.top_k + k];
      if (row < 0) continue;
      addends.push_back({rows[row], dtype, 0, storage_bits(dtype) / 8});
      if (!weights) continue;
      addends.back().weight = load_float(weights->data, weights->dtype,
                                         token * weights->strides[0] + k * weights->strides[1]);
    }
    add_row(*context.isa, addends, out, token);
  });
}

/// `results_of(round)` gives the rows of that round.
void run_combine(Window& window, const Route& route, const Bands& bands, const RowFormat& format,
                 std::string_view activity, const std::function<Rows(int)>& results_of,
                 const std::optional<TensorView>& weights, const MutableTensorView& out) {
  for (int source = 0; source < window.size(); ++source) {
    for (int round = 0; round < bands.rounds(); ++round)
      window.expect(source, round, DType::uint8, bands.sent(source, round).size(), format.pitch());
  }
  const auto send = [&](int round) {
    const Rows results = results_of(round);
    const int64_t first_row = bands.received(round).begin;
    for (int i = 1; i <= window.size(); ++i) {
      const int reader = (window.rank() + i) % window.size();
      const int64_t count = bands.count(reader, round);
      const MutableTensorView bytes = window.allocate(DType::uint8, count, format.pitch());
      const Rows part(format, bytes.data, count);
      bands.for_each_run(reader, round, [&](const Interval& rows, int64_t first) {
        results[shifted(rows, -first_row)].copy_to(part[{first, first + rows.size()}],
                                                   window.context());
      });
      window.publish(reader, round, bytes);
    }
  };
  run_rounds(window, {{activity, bands.rounds(), {}, send}});
  // A token's choices may lie in any bands.
  for (int round = 0; round < bands.rounds(); ++round) window.wait(round);
  const Recorded recorded(job_of(window), "add");
  add_choices(window, route.storage(), bands, format.dtype, weights, out);
}

}  // namespace

void combine(Communicator& comm, const Route& route, const TensorView& y,
             const std::optional<TensorView>& weights, const MutableTensorView& out,
             const Context& context) {
  Rows results;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(y, "y");
    results = Rows::of(y, terms.context());
    check_count(results.count(), "y", route.rows(), "rows");
    prepare_combine(terms, route, results.format(), weights, out, outputs);
  };
  const auto body = [&](Window& window) {
    run_combine(
        window, route, {window, route, 1}, results.format(), "publish",
        [&](int) { return results; }, weights, out);
  };
  comm.exchange("combine", prepare, body, context);
}

void matmul_combine(Communicator& comm, const Route& route, const Operand& a, const Operand& b,
                    const std::optional<TensorView>& weights, const MutableTensorView& out,
                    const Options& options, const Context& context) {
  Rows inputs;
  RowFormat format;
  std::optional<ExpertProduct> product;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    inputs = Rows::of(a, terms.context());
    check_count(inputs.count(), "a", route.rows(), "rows");
    format.depth = out.shape[1];
    prepare_combine(terms, route, format, weights, out, outputs);
    product.emplace(terms, route, inputs.format(), b, out, options, outputs);
  };
  const auto body = [&](Window& window) {
    const Bands bands = product->bands(window);
    const auto multiply = [&](int round) {
      const Interval rows = bands.received(round);
      uint8_t* memory = job_of(window).scratch.with_room_for(rows.size() * format.pitch());
      const MutableTensorView sums(memory, format.dtype, {rows.size(), format.depth},
                                   {format.pitch() / 4, 1});
      product->multiply(bands, round, inputs[rows], sums, window.context());
      return Rows(format, memory, rows.size());
    };
    run_combine(window, route, bands, format, "multiply", multiply, weights, out);
  };
  comm.exchange("matmul_combine", prepare, body, context);
}

}  // namespace nibblas::dist
