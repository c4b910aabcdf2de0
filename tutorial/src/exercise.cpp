// The exercise of notebook 4. tutorial.h says what all_gather() must do.

#include "tutorial.h"

void tutorial::all_gather(Communicator& comm, const BlockView& a, const BlockView& b,
                          const MutableTensorView& out) {
  const auto prepare = [&](Terms& terms) {
    // 1. State what the ranks must agree on, and reserve the window.
  };
  const auto body = [&](Window& window) {
    // 2. Expect a part from every rank.
    // 3. Multiply into the window, and publish the product to every rank.
    // 4. Copy each rank's part to its rows of out: permute(from, {0, 1}, to) copies a matrix.
  };
  comm.exchange("all_gather", prepare, body);
}
