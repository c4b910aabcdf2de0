// Checks and times reduce_scatter().    Arguments: M N K ROUNDS [messages]

#include <algorithm>
#include <cstdlib>
#include <print>

#include "check.h"

using namespace tutorial;

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fprintf(stderr, "usage: %s M N K ROUNDS [messages]\n", argv[0]);
    return 2;
  }
  const int m = std::atoi(argv[1]);
  const int n = std::atoi(argv[2]);
  const int k = std::atoi(argv[3]);
  const int rounds = std::atoi(argv[4]);

  return run_checker([&] {
    Communicator comm(MPI_COMM_WORLD, {.timeout = 60, .ranks_per_host = argc > 5 ? 1 : 0});
    const Interval mine = shard(m, comm.size(), comm.rank());
    const Inputs own(m, n, k, comm.rank(), 0);
    const Tensor out = blank(mine.size(), n);
    double best = 1e9;
    for (int run = 0; run < 5; ++run) {
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      reduce_scatter(comm, own.a, own.b, out, rounds);
      MPI_Barrier(MPI_COMM_WORLD);
      best = std::min(best, MPI_Wtime() - start);
    }

    std::vector<Tensor> products;
    std::vector<TensorView> parts;
    for (int rank = 0; rank < comm.size(); ++rank)
      parts.push_back(rows_of(products.emplace_back(Inputs(m, n, k, rank, 0).product()), mine));
    const Tensor expected = blank(mine.size(), n);
    add_in_order(parts, expected);
    const long long wrong = count_wrong(out, expected);
    if (comm.rank() == 0) std::printf("%.1f ms, %lld wrong elements\n", 1e3 * best, wrong);
    return wrong == 0;
  });
}
