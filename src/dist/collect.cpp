// The operators that multiply, and then only move the result.

#include <vector>

#include "dist/producer.h"
#include "nibblas/dist/rounds.h"
#include "nibblas/permute.h"

namespace nibblas::dist {
namespace {

/// Stacks `columns_of(this rank)` of every rank's product in `out`.
void collect(Window& window, const Producer& producer, Term rows, const MutableTensorView& out,
             const std::function<Interval(int rank)>& columns_of) {
  const Needs needs = [&](int reader, int, const Rect& rect) {
    return Rect{rect.rows, overlap(rect.columns, columns_of(reader))};
  };
  std::vector<Grid> grids;
  grids.reserve(window.size());
  int rounds = 0;
  for (int source = 0; source < window.size(); ++source) {
    grids.push_back(producer.grid(window, window.told(rows, source)));
    producer.expect(window, source, grids.back(), needs);
    rounds = std::max(rounds, grids.back().rounds());
  }

  const Grid& own = grids[window.rank()];
  const int first = first_round(window, own, needs);
  const int64_t first_column = columns_of(window.rank()).begin;
  const auto multiply = [&](int i) {
    producer.run(window, own, (first + i) % own.rounds(), needs);
  };
  const auto copy = [&](int round) {
    for (int source = 0; source < window.size(); ++source) {
      const Rect part = needs(window.rank(), round, grids[source][round]);
      if (part.empty()) continue;
      const Rect place = part.from(-window.shard(rows, source).begin, first_column);
      permute(window.part(source, round), {0, 1}, part_of(out, place), window.context());
    }
  };
  run_rounds(window, {{"collect", rounds, 0, copy}, {"multiply", own.rounds(), {}, multiply}});
}

void multiply_and_collect(Communicator& comm, std::string_view name, bool splits_columns,
                          const Operand& a, const Operand& b, const MutableTensorView& out,
                          const Options& options, const Context& context) {
  std::optional<Product> product;
  std::optional<Producer> producer;
  Term rows{};
  Term columns{};
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    // Other ranks' rows land in out while the residual is still being read.
    if (options.matmul.residual) outputs.check_input(*options.matmul.residual, "residual");
    product.emplace(Product::Kind::whole, a, shape_of(a)[0], b, out, options.matmul, outputs,
                    terms.context());
    terms.same("N", product->columns());
    terms.same("the dtype of out", out.dtype);
    rows = terms.split("the rows of a", product->rows(), out.shape[0]);
    if (splits_columns) {
      columns = terms.split("the columns of out", out.shape[1], product->columns());
    } else {
      check_extent(out, 1, product->columns());
    }
    producer.emplace(terms, a, *product, out.dtype, options.rounds);
  };
  const auto body = [&](Window& window) {
    collect(window, *producer, rows, out, [&](int rank) {
      return splits_columns ? window.shard(columns, rank) : Interval{0, out.shape[1]};
    });
  };
  comm.exchange(name, prepare, body, context);
}

}  // namespace

void matmul_all_gather(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  multiply_and_collect(comm, "matmul_all_gather", false, a, b, out, options, context);
}

void matmul_all_to_all(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  multiply_and_collect(comm, "matmul_all_to_all", true, a, b, out, options, context);
}

}  // namespace nibblas::dist
