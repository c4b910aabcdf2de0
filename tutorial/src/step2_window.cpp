// Multiply into the window, and let each rank read its rows from there.

#include "tutorial.h"

void tutorial::reduce_scatter(Communicator& comm, const BlockView& a, const BlockView& b,
                              const MutableTensorView& out, int /*rounds*/) {
  const int ranks = comm.size();
  const int64_t m = a.shape()[0];
  const int64_t n = b.shape()[1];
  constexpr int kFlag = 0;

  const auto prepare = [&](Terms& terms) {
    terms.same("M", m);
    terms.same("N", n);
    terms.reserve(DType::float32, m, n);
  };
  const auto body = [&](Window& window) {
    for (int source = 0; source < ranks; ++source)
      window.expect(source, kFlag, DType::float32, out.shape[0], n);

    const MutableTensorView product = window.allocate(DType::float32, m, n);
    matmul(a, b, product, {}, window.context());
    for (int reader = 0; reader < ranks; ++reader)
      window.publish(reader, kFlag, rows_of(product, shard(m, ranks, reader)));

    std::vector<TensorView> parts;
    for (int source = 0; source < ranks; ++source) parts.push_back(window.part(source, kFlag));
    add_in_order(parts, out);
  };
  comm.exchange("reduce_scatter", prepare, body);
}
