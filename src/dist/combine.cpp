#include <vector>

#include "core/check.h"
#include "dist/add.h"
#include "dist/bands.h"
#include "dist/job.h"
#include "dist/whole_call.h"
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

/// Runs a step that publishes this rank's results, one of `parts` under each flag, and adds up
/// those that come back.
void run_combine(Window& window, const Route& route, const Bands& parts, const RowFormat& format,
                 const Step& send, const std::optional<TensorView>& weights,
                 const MutableTensorView& out) {
  for (int source = 0; source < window.size(); ++source) {
    for (int flag = 0; flag < parts.rounds(); ++flag)
      window.expect(source, flag, DType::uint8, parts.sent(source, flag).size(), format.pitch());
  }
  run_rounds(window, {send});
  // A token's choices may lie in any parts.
  for (int flag = 0; flag < parts.rounds(); ++flag) window.wait(flag);
  const Recorded recorded(job_of(window), "add");
  add_choices(window, route.storage(), parts, format.dtype, weights, out);
}

/// Sorts a round's results by reader in the window, as one part for each.
void publish_band(Window& window, const Bands& bands, int round, const Rows& results) {
  const RowFormat& format = results.format();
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
}

/// Publishes a round's results where they lie in the window, with a flag for each expert.
void publish_experts(Window& window, const Bands& experts, const Interval& band,
                     const TensorView& bytes) {
  for (auto flag = static_cast<int>(band.begin); flag < band.end; ++flag) {
    const int64_t first_row = experts.received(static_cast<int>(band.begin)).begin;
    for (int reader = 0; reader < window.size(); ++reader) {
      experts.for_each_run(reader, flag, [&](const Interval& rows, int64_t) {
        window.publish(reader, flag,
                       part_of(bytes, {shifted(rows, -first_row), {0, bytes.shape[1]}}));
      });
    }
  }
}

void multiply_and_combine(Window& window, const Route& route, ExpertProduct& product,
                          const Rows& inputs, const RowFormat& format,
                          const std::optional<TensorView>& weights, const MutableTensorView& out) {
  const Bands bands = product.bands(window);
  // Flags cost nothing on one host, and messages do.
  const int64_t most_experts = shard(route.storage().experts, window.size(), 0).size();
  const bool in_place = !window.uses_messages() && most_experts <= kFlags;
  const Bands parts = in_place ? Bands(window, route, static_cast<int>(most_experts)) : bands;
  const auto multiply = [&](int round) {
    const Interval rows = bands.received(round);
    const int64_t pitch = format.pitch();
    void* memory = in_place ? window.allocate(DType::uint8, rows.size(), pitch).data
                            : job_of(window).scratch.with_room_for(rows.size() * pitch);
    const MutableTensorView sums(memory, format.dtype, {rows.size(), format.depth}, {pitch / 4, 1});
    product.multiply(bands, round, inputs[rows], sums, window.context());
    if (!in_place) return publish_band(window, bands, round, {format, memory, rows.size()});
    publish_experts(window, parts, bands.experts(round),
                    {memory, DType::uint8, {rows.size(), pitch}});
  };
  run_combine(window, route, parts, format, {"multiply", bands.rounds(), {}, multiply}, weights,
              out);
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
    trace_move(terms, y, TensorView(out));
  };
  const auto body = [&](Window& window) {
    const Bands all(window, route, 1);
    const auto send = [&](int round) { publish_band(window, all, round, results); };
    run_combine(window, route, all, results.format(), {"publish", 1, {}, send}, weights, out);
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
    trace_product(terms, a, b, out, route.rows(), options.matmul);
  };
  const auto body = [&](Window& window) {
    multiply_and_combine(window, route, *product, inputs, format, weights, out);
  };
  comm.exchange("matmul_combine", prepare, body, context);
}

}  // namespace nibblas::dist
