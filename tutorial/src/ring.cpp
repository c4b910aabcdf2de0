// Each rank passes a number to the next.    With any argument, it goes by messages.

#include <cstdio>
#include <print>

#include "tutorial.h"

using namespace tutorial;

int main(int argc, char**) {
  MPI_Init(nullptr, nullptr);
  Communicator comm(MPI_COMM_WORLD, {.ranks_per_host = argc > 1 ? 1 : 0});
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  constexpr int kFlag = 0;

  const auto prepare = [](Terms& terms) { terms.reserve(DType::int32, 1, 1); };
  const auto body = [&](Window& window) {
    window.expect(previous, kFlag, DType::int32, 1, 1);

    const MutableTensorView mine = window.allocate(DType::int32, 1, 1);
    *static_cast<int32_t*>(mine.data) = 100 + comm.rank();
    window.publish(next, kFlag, mine);

    const TensorView theirs = window.part(previous, kFlag);  // waits for the flag
    std::printf("rank %d read %d, %s\n", comm.rank(), *static_cast<const int32_t*>(theirs.data),
                window.uses_messages() ? "which was put here" : "in the writer's window");
  };
  comm.exchange("ring", prepare, body);

  comm.close();
  MPI_Finalize();
}
