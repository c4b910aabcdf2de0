// One band of columns in each round, so that a band travels while the next is multiplied.

#include "tutorial.h"

void tutorial::reduce_scatter(Communicator& comm, const BlockView& a, const BlockView& b,
                              const MutableTensorView& out, int rounds) {
  const int ranks = comm.size();
  const int64_t m = a.shape()[0];
  const int64_t n = b.shape()[1];
  const auto band = [&](int round) { return shard(n, rounds, round, 48); };

  const auto prepare = [&](Terms& terms) {
    terms.same("M", m);
    terms.same("N", n);
    terms.same("rounds", rounds);
    terms.reserve(DType::float32, m, n);
  };
  const auto body = [&](Window& window) {
    // Round i uses flag i.
    for (int round = 0; round < rounds; ++round) {
      for (int source = 0; source < ranks; ++source)
        window.expect(source, round, DType::float32, out.shape[0], band(round).size());
    }
    const auto multiply = [&](int round) {
      const Interval columns = band(round);
      const MutableTensorView product = window.allocate(DType::float32, m, columns.size());
      matmul(a, slice(b, 1, columns.begin, columns.end), product, {}, window.context());
      for (int reader = 0; reader < ranks; ++reader)
        window.publish(reader, round, rows_of(product, shard(m, ranks, reader)));
    };
    const auto add = [&](int round) {
      std::vector<TensorView> parts;
      for (int source = 0; source < ranks; ++source) parts.push_back(window.part(source, round));
      add_in_order(parts, columns_of(out, band(round)));
    };
    run_rounds(window, {{.name = "add", .rounds = rounds, .first_flag = 0, .run = add},
                        {.name = "multiply", .rounds = rounds, .run = multiply}});
  };
  comm.exchange("reduce_scatter", prepare, body);
}
