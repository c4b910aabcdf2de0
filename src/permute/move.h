// The code that carries a plan out.
#pragma once

#include "permute/plan.h"

namespace nibblas {

/// Runs a whole plan, on as many threads as it is worth.
void move(const MovePlan& plan, const void* from, void* to, const Context& context);

/// Plans and runs a copy between views of one shape and dtype, which the caller has checked.
inline void copy_view(const TensorView& from, const MutableTensorView& to, const Context& context,
                      int64_t streaming_bytes = kStreamingBytes) {
  move(MovePlan(storage_bits(to.dtype), to.shape, from.strides, to.strides, streaming_bytes),
       from.data, to.data, context);
}

/// Consecutive pieces, for one thread.
struct MoveTask {
  const MovePlan& plan;
  Isa isa;
  const uint8_t* from;
  uint8_t* to;
  Range pieces;
  /// The thread's own buffer_bytes(plan), if the plan is buffered.
  uint8_t* buffer;
};

struct Run {
  const uint8_t* from;
  uint8_t* to;
  int64_t bytes;
};

/// For `copy` and `rows`.
void move_rows(const MoveTask& task);
/// For `elements`.
void move_elements(const MoveTask& task);
/// For `shuffle`.
void move_shuffled(const MoveTask& task);
/// For `transpose` and `gather`.
void move_tiles(const MoveTask& task);
/// For a buffered `transpose`.
void exchange_tiles(const MoveTask& task);
int64_t buffer_bytes(const MovePlan& plan);

}  // namespace nibblas
