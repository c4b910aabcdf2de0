// The strategies that need no buffer. A piece is a grid: element (i, j) moves from
// i * inner.from + j * outer.from to i * inner.to + j * outer.to.

#include "permute/grid.h"

#include <bit>
#include <utility>

#include "permute/move.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/grid.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

/// Copies an element of kBytes if kExact, or else of up to twice that. 0 stands for any size.
template <int kBytes, bool kExact>
HWY_INLINE void copy_element(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if constexpr (kExact) {
    copy_exactly<kBytes>(from, to);
  } else if constexpr (kBytes > 0) {
    copy_ends<kBytes>(from, to, bytes);
  } else {
    copy_bytes(from, to, bytes);
  }
}

template <int kBytes, bool kExact>
void copy_grid(const Grid& arguments) {
  const Grid grid = arguments;  // which the stores cannot alias
  const Axis inner = grid.inner;
  const int64_t last = grid.element_bytes - 1;
  for (int64_t j = 0; j < grid.outer.extent; ++j) {
    const uint8_t* from =
        grid.from + (grid.outer_offsets != nullptr ? grid.outer_offsets[j] : j * grid.outer.from);
    uint8_t* to = grid.to + j * grid.outer.to;
#pragma GCC unroll 4
    for (int64_t i = 0; i < inner.extent; ++i) {
      copy_element<kBytes, kExact>(from + i * inner.from, to + i * inner.to, grid.element_bytes);
    }
    for (int64_t i = 0; grid.padded && i < inner.extent; ++i) {
      to[i * inner.to + last] = from[i * inner.from + last] & 0xF;
    }
  }
}

template <int kBytes>
GridCopy grid_copy_from(int64_t bytes) {
  if constexpr (kBytes > kCacheLine) {
    return copy_grid<0, false>;
  } else {
    if (bytes == kBytes) return copy_grid<kBytes, true>;
    if constexpr (kBytes > 1) {
      if (bytes < 2 * kBytes) return copy_grid<kBytes, false>;
    }
    return grid_copy_from<2 * kBytes>(bytes);
  }
}

GridCopy grid_copy(int64_t bytes) { return grid_copy_from<1>(bytes); }

/// Streams the inner loop's elements, which are long rows. The hardware cannot foresee the jump
/// from one to the next, so prefetches run ahead across it.
void stream_rows(const Grid& grid) {
  const int64_t bytes = grid.element_bytes;
  const int64_t lead = std::min<int64_t>(bytes, 2048);
  for (int64_t i = 0; i < grid.inner.extent; ++i) {
    const uint8_t* from = grid.from + i * grid.inner.from;
    uint8_t* to = grid.to + i * grid.inner.to;
    const int64_t next = i + 1 < grid.inner.extent ? 1 : 0;
    const uint8_t* next_from = from + next * grid.inner.from;
    prefetch_partial_lines(to + next * grid.inner.to, bytes - grid.padded);
    stream_bytes(from, to, bytes - grid.padded, [=](int64_t done) {
      const int64_t ahead = done + lead;
      __builtin_prefetch(ahead < bytes ? from + ahead : next_from + (ahead - bytes));
    });
    if (grid.padded) to[bytes - 1] = from[bytes - 1] & 0xF;
  }
}

void move_rows(const MoveTask& task) {
  const MovePlan& plan = task.plan;
  const GridCopy copy = plan.streams ? stream_rows : grid_copy(plan.element);
  const Axis& axis = plan.first_across();
  PieceCursor cursor(plan, task.pieces.begin);
  for (int64_t left = task.pieces.size; left > 0; --left) {
    const auto [from, to, bytes, rows] = cursor.next();
    copy({.from = task.from + (from + bytes.begin + rows.begin * axis.from),
          .to = task.to + (to + bytes.begin + rows.begin * axis.to),
          .inner = {rows.size, axis.from, axis.to},
          .outer = kUnitAxis,
          .element_bytes = bytes.size,
          .padded = plan.padded && bytes.end() == plan.element});
  }
  if (plan.streams) hwy::FlushStream();
}

HWY_INLINE int nibble_at(const uint8_t* data, int64_t offset) {
  return data[offset >> 1] >> (offset & 1) * 4 & 0xF;
}

/// Copies a run of nibbles. It writes whole bytes where it can, and padding after them if `pads`.
HWY_INLINE void copy_nibbles(const uint8_t* input, int64_t from, uint8_t* output, int64_t to,
                             Axis run, bool pads) {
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

void move_elements(const MoveTask& task) {
  const MovePlan& plan = task.plan;
  const GridCopy copy = grid_copy(plan.element);
  PieceCursor cursor(plan, task.pieces.begin);
  for (int64_t left = task.pieces.size; left > 0; --left) {
    const MovePiece piece = cursor.next();
    Axis inner{piece.along.size, plan.first_along().from, plan.first_along().to};
    Axis outer{piece.across.size, plan.first_across().from, plan.first_across().to};
    const int64_t from =
        piece.from + piece.along.begin * inner.from + piece.across.begin * outer.from;
    const int64_t to = piece.to + piece.along.begin * inner.to + piece.across.begin * outer.to;
    if (plan.in_nibbles) {
      for (int64_t j = 0; j < outer.extent; ++j) {
        copy_nibbles(task.from, from + j * outer.from, task.to, to + j * outer.to, inner,
                     plan.padded);
      }
    } else {
      if (inner.extent < 8 && inner.extent < outer.extent) std::swap(inner, outer);
      copy({task.from + from, task.to + to, inner, outer, plan.element, plan.padded});
    }
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

GridCopy grid_copy(Isa isa, int64_t element_bytes) {
  return NIBBLAS_DISPATCH(isa, grid_copy)(element_bytes);
}

void move_grids(const MoveTask& task) {
  if (task.plan.strategy == PermuteStrategy::elements) {
    NIBBLAS_DISPATCH(task.isa, move_elements)(task);
  } else {
    NIBBLAS_DISPATCH(task.isa, move_rows)(task);
  }
}

}  // namespace nibblas
#endif
