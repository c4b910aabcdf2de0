#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <print>
#include <thread>

#include "dist/support.h"

namespace nibblas::dist {
namespace {

constexpr int kUsualCalls = 30;

/// scripts/check-release sets NIBBLAS_SOAK_CALLS.
int soak_calls() {
  const char* calls = std::getenv("NIBBLAS_SOAK_CALLS");
  return calls != nullptr ? std::atoi(calls) : kUsualCalls;
}

/// Calls on inputs that were prepared ahead, so that only the random delays lie between them. Each
/// has other values than the one before, and a window that was reused too early would show.
void soak(Communicator& comm) {
  constexpr int kCases = 7;
  const int ranks = comm.size();
  const int rank = comm.rank();
  const Values b({Format::mxfp4}, {100, 64}, 0);
  std::vector<Values> inputs;
  std::vector<std::vector<float>> stacks(kCases);
  std::vector<std::vector<float>> sums(kCases, std::vector(100 * 20, -0.0F));
  for (int i = 0; i < kCases; ++i) {
    for (int source = 0; source < ranks; ++source) {
      const Values a({Format::mxfp4}, {20, 64}, 1 + i * ranks + source);
      if (source == rank) inputs.push_back(a);
      const std::vector<float> product = floats_of(TensorView(product_of(a.as_a(), b.as_b())));
      stacks[i].insert(stacks[i].end(), product.begin(), product.end());
      for (size_t j = 0; j < product.size(); ++j) sums[i][j] += product[j];
    }
  }

  const double start = MPI_Wtime();
  Dice common(1);
  Dice own(100 + rank);
  const auto delay = [&] {
    if (own.between(0, 15) == 0)
      std::this_thread::sleep_for(std::chrono::microseconds(own.between(0, 300)));
  };
  const Context context{.between_tiles = delay};
  std::vector<float> out(stacks[0].size());
  for (int call = 0; call < soak_calls(); ++call) {
    const int i = call % kCases;
    const int which = common.between(0, 5);
    const int rounds = common.between(1, 4);
    const bool adds = which < 3;
    const TensorView whole = matrix_of((adds ? sums : stacks)[i], adds ? 20 : 20 * ranks, 100);
    const TensorView expected =
        block_of(whole, which == 2 ? shard(20, ranks, rank) : Interval{0, whole.shape[0]},
                 which == 5 ? shard(100, ranks, rank, 16) : Interval{0, 100});
    const MutableTensorView y(out.data(), DType::float32, expected.shape);
    const Operand a = inputs[i].as_a();
    delay();
    if (which < 2) matmul_all_reduce(comm, a, b.as_b(), y, {{}, rounds, 1 + which}, context);
    if (which == 2) matmul_reduce_scatter(comm, a, b.as_b(), y, {{}, rounds}, context);
    if (which == 3) matmul_all_gather(comm, a, b.as_b(), y, {{}, rounds}, context);
    if (which == 4) all_gather_matmul(comm, a, b.as_b(), y, {{}, rounds}, context);
    if (which == 5) matmul_all_to_all(comm, a, b.as_b(), y, {{}, rounds}, context);
    const int64_t width = expected.shape[1];
    int wrong_rows = 0;
    for (int64_t row = 0; row < expected.shape[0] && width > 0; ++row) {
      const float* wanted = static_cast<const float*>(expected.data) + row * 100;
      wrong_rows += std::memcmp(&out[row * width], wanted, 4 * width) != 0 ? 1 : 0;
    }
    EXPECT_EQ(wrong_rows, 0) << "call " << call;
  }
  // A long soak takes minutes, and would look stuck.
  if (rank == 0 && soak_calls() > kUsualCalls) {
    std::printf("%d calls on %d ranks, %d to a host: %.1f s\n", soak_calls(), ranks,
                comm.host_size(), MPI_Wtime() - start);
    std::fflush(stdout);
  }
}

TEST(Soak, BackToBackCallsWithRandomDelays) { on_every_job(soak); }

}  // namespace
}  // namespace nibblas::dist
