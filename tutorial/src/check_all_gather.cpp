// Checks all_gather(), in shared windows and by messages.

#include <print>

#include "check.h"

using namespace tutorial;

int main() {
  return run_checker([] {
    bool passed = true;
    int seed = 0;
    for (const int ranks_per_host : {0, 1}) {
      Communicator comm(MPI_COMM_WORLD, {.timeout = 20, .ranks_per_host = ranks_per_host});
      for (const auto [m, n, k] :
           {std::array{1, 7, 32}, {37, 200, 96}, {37, 200, 96}, {256, 512, 256}}) {
        const Inputs own(m, n, k, comm.rank(), ++seed);
        const Tensor out = blank(comm.size() * m, n);
        comm.start_timeline();
        all_gather(comm, own.a, own.b, out);
        const bool used_window = !comm.stop_timeline().empty();

        const Tensor expected = blank(comm.size() * m, n);
        for (int rank = 0; rank < comm.size(); ++rank) {
          permute(Inputs(m, n, k, rank, seed).product(), {0, 1},
                  rows_of(expected, {rank * m, (rank + 1) * m}));
        }
        const long long wrong = count_wrong(out, expected);
        passed &= wrong == 0 && used_window;
        if (comm.rank() != 0) continue;
        std::printf("%d x %d x %d, %s: %lld wrong elements%s\n", m, n, k,
                    ranks_per_host == 0 ? "shared" : "messages", wrong,
                    used_window ? "" : ", and no exchange() was made");
      }
    }
    return passed;
  });
}
