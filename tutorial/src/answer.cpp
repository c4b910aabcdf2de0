// A worked answer to the exercise of notebook 4, in rounds.

#include "tutorial.h"

void tutorial::all_gather(Communicator& comm, const BlockView& a, const BlockView& b,
                          const MutableTensorView& out) {
  constexpr int kRounds = 4;
  const int ranks = comm.size();
  const int64_t m = a.shape()[0];
  const int64_t n = b.shape()[1];
  const auto band = [&](int round) { return shard(n, kRounds, round, 48); };

  const auto prepare = [&](Terms& terms) {
    terms.same("M", m);
    terms.same("N", n);
    terms.reserve(DType::float32, m, n);
  };
  const auto body = [&](Window& window) {
    for (int round = 0; round < kRounds; ++round) {
      for (int source = 0; source < ranks; ++source)
        window.expect(source, round, DType::float32, m, band(round).size());
    }
    const auto multiply = [&](int round) {
      const Interval columns = band(round);
      const MutableTensorView product = window.allocate(DType::float32, m, columns.size());
      matmul(a, slice(b, 1, columns.begin, columns.end), product, {}, window.context());
      for (int reader = 0; reader < ranks; ++reader) window.publish(reader, round, product);
    };
    const auto collect = [&](int round) {
      for (int source = 0; source < ranks; ++source) {
        const MutableTensorView rows = rows_of(out, {source * m, (source + 1) * m});
        permute(window.part(source, round), {0, 1}, columns_of(rows, band(round)),
                window.context());
      }
    };
    run_rounds(window, {{.name = "collect", .rounds = kRounds, .first_flag = 0, .run = collect},
                        {.name = "multiply", .rounds = kRounds, .run = multiply}});
  };
  comm.exchange("all_gather", prepare, body);
}
