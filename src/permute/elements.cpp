// Two plain loops. Element (i, j) of a piece moves from i * inner.from + j * outer.from to
// i * inner.to + j * outer.to.

#include <cstring>

#include "permute/move.h"

namespace nibblas {
namespace {

/// It writes whole bytes where it can, and padding after them if `pads`.
void copy_nibbles(const uint8_t* input, int64_t from, uint8_t* output, int64_t to, Axis run,
                  bool pads) {
  int64_t left = run.extent;
  if (run.to == 1 && to % 2 == 0) {
    for (; left >= 2; left -= 2, from += 2 * run.from, to += 2) {
      output[to >> 1] = nibble_at(input, from) | nibble_at(input, from + run.from) << 4;
    }
  }
  for (; left > 0; --left, from += run.from, to += run.to) {
    const int shift = static_cast<int>(to & 1) * 4;
    const int kept = pads ? 0 : output[to >> 1] & 0xF0 >> shift;
    output[to >> 1] = kept | nibble_at(input, from) << shift;
  }
}

void copy_elements(const uint8_t* from, uint8_t* to, Axis run, int64_t size, bool pads) {
  for (int64_t i = 0; i < run.extent; ++i) {
    std::memcpy(to + i * run.to, from + i * run.from, size);
    if (pads) to[i * run.to + size - 1] &= 0xF;
  }
}

}  // namespace

void move_elements(const MoveTask& task) {
  const MovePlan& plan = task.plan;
  const Axis& outer = plan.first_across();
  PieceCursor cursor(plan, task.pieces.begin);
  for (int64_t left = task.pieces.size; left > 0; --left) {
    const MovePiece piece = cursor.next();
    const Axis inner{piece.along.size, plan.first_along().from, plan.first_along().to};
    for (int64_t j = piece.across.begin; j < piece.across.end(); ++j) {
      const int64_t from = piece.from + piece.along.begin * inner.from + j * outer.from;
      const int64_t to = piece.to + piece.along.begin * inner.to + j * outer.to;
      if (plan.in_nibbles) {
        copy_nibbles(task.from, from, task.to, to, inner, plan.padded);
      } else {
        copy_elements(task.from + from, task.to + to, inner, plan.element, plan.padded);
      }
    }
  }
}

}  // namespace nibblas
