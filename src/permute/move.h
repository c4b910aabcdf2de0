// The code that carries a plan out.
#pragma once

#include "permute/plan.h"

namespace nibblas {

/// Runs a whole plan, on as many threads as it is worth.
void move(const MovePlan& plan, const void* from, void* to, const Context& context);

/// Consecutive pieces, for one thread.
struct MoveTask {
  const MovePlan& plan;
  Isa isa;
  const uint8_t* from;
  uint8_t* to;
  Range pieces;
};

/// For `copy`, `rows` and `elements`.
void move_grids(const MoveTask& task);
/// For `shuffle`.
void move_shuffled(const MoveTask& task);
/// For `transpose` and `gather`.
void move_tiles(const MoveTask& task);

}  // namespace nibblas
