// Multiply, then send, then add. Nothing overlaps.

#include "tutorial.h"

void tutorial::reduce_scatter(Communicator& comm, const BlockView& a, const BlockView& b,
                              const MutableTensorView& out, int /*rounds*/) {
  const int ranks = comm.size();
  const int64_t m = a.shape()[0];
  const int64_t n = b.shape()[1];
  const int64_t kept = out.shape[0];

  const Tensor product(DType::float32, {m, n});
  matmul(a, b, product, {}, {.threads = comm.threads()});

  const Tensor received(DType::float32, {ranks * kept, n});
  std::vector<int> send_counts, send_starts, receive_counts, receive_starts;
  std::vector<TensorView> parts;
  for (int rank = 0; rank < ranks; ++rank) {
    const Interval rows = shard(m, ranks, rank);
    send_counts.push_back(static_cast<int>(rows.size() * n));
    send_starts.push_back(static_cast<int>(rows.begin * n));
    receive_counts.push_back(static_cast<int>(kept * n));
    receive_starts.push_back(static_cast<int>(rank * kept * n));
    parts.push_back(rows_of(received, {rank * kept, (rank + 1) * kept}));
  }
  MPI_Alltoallv(product.data, send_counts.data(), send_starts.data(), MPI_FLOAT, received.data,
                receive_counts.data(), receive_starts.data(), MPI_FLOAT, MPI_COMM_WORLD);

  add_in_order(parts, out);
}
