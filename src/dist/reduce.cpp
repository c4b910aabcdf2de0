// The operators that split K. Each rank's float32 product goes to its window, and whoever needs an
// element adds up the ranks' values in rank order, so neither rounds nor shots change a bit.

#include <vector>

#include "core/check.h"
#include "dist/add.h"
#include "dist/producer.h"
#include "dist/rms_norm.h"
#include "dist/whole_call.h"
#include "nibblas/dist/rounds.h"
#include "nibblas/permute.h"

namespace nibblas::dist {
namespace {

struct Reduction {
  Reduction(Terms& terms, const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, int rounds, const Outputs& outputs)
      : product(Product::Kind::partial, a, shape_of(a)[0], b, out, options, outputs,
                terms.context()),
        residual(checked_residual(options, out.shape[0], out.shape[1], out, outputs)),
        producer(stated(terms, out), a, product, DType::float32, rounds) {
    trace_product(terms, a, b, out, product.rows(), options);
  }

  /// Adds up one round's `part` of the product, whose rows start `first_row` before the residual's.
  void add_up(Window& window, int round, const Rect& part, int64_t first_row,
              const MutableTensorView& sum, const MutableTensorView* copy = nullptr) const {
    if (part.empty()) return;
    std::vector<Addend> addends;
    addends.reserve(window.size() + 2);
    for (int source = 0; source < window.size(); ++source)
      addends.push_back(Addend::of(window.part(source, round)));
    if (product.bias()) addends.push_back(Addend::of(part_of(*product.bias(), part)));
    if (residual) addends.push_back(Addend::of(part_of(*residual, part.from(first_row, 0))));
    add(addends, sum, window.context(), copy);
  }

  Product product;
  std::optional<TensorView> residual;
  Producer producer;

 private:
  Terms& stated(Terms& terms, const MutableTensorView& out) const {
    check_extent(out, 1, product.columns());
    terms.same("M", product.rows());
    terms.same("N", product.columns());
    state_presence(terms, "the bias", product.bias().has_value());
    return terms;
  }
};

/// Each rank adds up the whole of `rows_of(itself)`.
void reduce_regions(Window& window, const Reduction& reduction, const MutableTensorView& out,
                    const std::function<Interval(int rank)>& rows_of) {
  const Producer& producer = reduction.producer;
  const Grid grid = producer.grid(window, reduction.product.rows());
  const Needs needs = [&](int reader, int, const Rect& rect) {
    return Rect{overlap(rect.rows, rows_of(reader)), rect.columns};
  };
  for (int source = 0; source < window.size(); ++source)
    producer.expect(window, source, grid, needs);

  const int first = first_round(window, grid, needs);
  const int64_t first_row = rows_of(window.rank()).begin;
  const auto multiply = [&](int i) {
    const int round = (first + i) % grid.rounds();
    producer.run(window, round, grid[round], needs);
  };
  const auto add_up = [&](int round) {
    const Rect part = needs(window.rank(), round, grid[round]);
    reduction.add_up(window, round, part, first_row, part_of(out, part.from(first_row, 0)));
  };
  run_rounds(window,
             {{"add", grid.rounds(), 0, add_up}, {"multiply", grid.rounds(), {}, multiply}});
}

/// Each rank adds up a share of every round, and all collect the rounded sums.
void reduce_in_two_shots(Window& window, const Reduction& reduction, const MutableTensorView& out) {
  const Producer& producer = reduction.producer;
  const int ranks = window.size();
  const Grid grid = producer.grid(window, reduction.product.rows());
  // The shares rotate, so that every rank has work even with fewer rows than ranks.
  const Needs needs = [&](int reader, int round, const Rect& rect) {
    const Interval rows = shard(rect.rows.size(), ranks, (reader + round) % ranks);
    return Rect{shifted(rows, rect.rows.begin), rect.columns};
  };
  for (int source = 0; source < ranks; ++source) {
    producer.expect(window, source, grid, needs);
    for (int round = 0; round < grid.rounds() && source != window.rank(); ++round) {
      const Rect part = needs(source, round, grid[round]);
      window.expect(source, kMaxRounds + round, out.dtype, part.rows.size(), part.columns.size());
    }
  }

  const auto multiply = [&](int round) { producer.run(window, round, grid[round], needs); };
  const auto add_up = [&](int round) {
    const Rect part = needs(window.rank(), round, grid[round]);
    const MutableTensorView sum = window.allocate(out.dtype, part.rows.size(), part.columns.size());
    const MutableTensorView own = part_of(out, part);
    reduction.add_up(window, round, part, 0, sum, &own);
    for (int i = 1; i < ranks; ++i)
      window.publish((window.rank() + i) % ranks, kMaxRounds + round, sum);
  };
  const auto collect = [&](int round) {
    for (int source = 0; source < ranks; ++source) {
      if (source == window.rank()) continue;
      permute(window.part(source, kMaxRounds + round), {0, 1},
              part_of(out, needs(source, round, grid[round])), window.context());
    }
  };
  run_rounds(window, {{"add", grid.rounds(), 0, add_up},
                      {"collect", grid.rounds(), kMaxRounds, collect},
                      {"multiply", grid.rounds(), {}, multiply}});
}

int choose_shots(const MutableTensorView& out, int ranks) {
  // A second shot costs a wait, and a message to each rank in each round.
  constexpr double kLeastSavedBytes = 64 << 10;
  const double one_shot = 4.0 * (ranks - 1);
  const double two_shots = (4.0 + storage_bits(out.dtype) / 8.0) * (ranks - 1) / ranks;
  const double saved = (one_shot - two_shots) * static_cast<double>(element_count(out.shape));
  return saved > kLeastSavedBytes ? 2 : 1;
}

}  // namespace

void matmul_reduce_scatter(Communicator& comm, const Operand& a, const Operand& b,
                           const MutableTensorView& out, const Options& options,
                           const Context& context) {
  std::optional<Reduction> reduction;
  Term rows{};
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    reduction.emplace(terms, a, b, out, options.matmul, options.rounds, outputs);
    rows = terms.split("the rows of out", out.shape[0], reduction->product.rows());
  };
  const auto body = [&](Window& window) {
    reduce_regions(window, *reduction, out, [&](int rank) { return window.shard(rows, rank); });
  };
  comm.exchange("matmul_reduce_scatter", prepare, body, context);
}

void matmul_all_reduce(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const AllReduceOptions& options,
                       const Context& context) {
  std::optional<Reduction> reduction;
  int shots = options.shots;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    reduction.emplace(terms, a, b, out, options.matmul, options.rounds, outputs);
    check_extent(out, 0, reduction->product.rows());
    if (options.norm) check_norm(*options.norm, out);
    if (shots < 0 || shots > 2) fail("shots must be 1 or 2, or 0 to choose, not {}", shots);
    terms.same("the dtype of out", out.dtype);
    terms.same("shots", shots);
    state_presence(terms, "the residual", options.matmul.residual.has_value());
    if (shots == 0) shots = choose_shots(out, comm.size());
    if (shots == 2) terms.reserve(out.dtype, out.shape[0], out.shape[1]);
  };
  const auto body = [&](Window& window) {
    if (shots == 2) {
      reduce_in_two_shots(window, *reduction, out);
    } else {
      reduce_regions(window, *reduction, out, [&](int) { return Interval{0, out.shape[0]}; });
    }
    if (options.norm) rms_norm(out, *options.norm, window.context());
  };
  comm.exchange("matmul_all_reduce", prepare, body, context);
}

}  // namespace nibblas::dist
