// Moves periods of cells by their table (shuffle_table.h).
//
// One chunk's shuffles stay in registers while it is moved for every period of a piece. Each
// 16-byte block of a vector works on a period of its own.

#include <array>
#include <utility>

#include "permute/move.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/shuffle.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

/// Moves one chunk of each period, from period `done` for as long as they fill a vector.
template <int kWindows, class D>
HWY_INLINE int64_t shuffle_chunk(D d, const Window* windows, const uint8_t* from, uint8_t* to,
                                 Axis periods, int64_t done) {
  constexpr int kBlocks = kVectorBytes<D> / kShuffleBytes;
  hn::Vec<D> indices[kWindows];
  int64_t offsets[kWindows];
  NIBBLAS_UNROLL
  for (int i = 0; i < kWindows; ++i) {
    indices[i] = hn::LoadDup128(d, windows[i].indices.data());
    offsets[i] = windows[i].offset;
  }
  for (; done + kBlocks <= periods.extent; done += kBlocks) {
    auto chunk = hn::Zero(d);
    NIBBLAS_UNROLL
    for (int i = 0; i < kWindows; ++i) {
      const auto window = load_blocks(d, from + done * periods.from + offsets[i], periods.from);
      chunk = hn::Or(chunk, hn::TableLookupBytesOr0(window, indices[i]));
    }
    store_blocks(chunk, d, to + done * periods.to, periods.to);
  }
  return done;
}

template <int kWindows = 1>
void shuffle_periods(const ShuffleTable& table, const uint8_t* from, uint8_t* to, Axis periods) {
  if constexpr (kWindows < kMaxWindows) {
    if (table.windows_per_chunk > kWindows) {
      return shuffle_periods<kWindows + 1>(table, from, to, periods);
    }
  }
  for (int64_t chunk = 0; chunk * kShuffleBytes < table.bytes; ++chunk) {
    const Window* windows = &table.windows[chunk * kWindows];
    uint8_t* out = to + table.chunk_start(chunk);
    const int64_t done =
        shuffle_chunk<kWindows>(hn::CappedTag<uint8_t, 32>(), windows, from, out, periods, 0);
    if (done == periods.extent) continue;
    shuffle_chunk<kWindows>(hn::Full128<uint8_t>(), windows, from, out, periods, done);
  }
}

/// Moves at least a period of cells. A last part of a period overlaps the one before it.
void shuffle_cells(const ShuffleTable& table, const uint8_t* from, uint8_t* to, Axis cells) {
  const Axis periods{cells.extent / table.cells, cells.from * table.cells, cells.to * table.cells};
  shuffle_periods(table, from, to, periods);
  if (cells.extent % table.cells == 0) return;
  const int64_t last = cells.extent - table.cells;
  shuffle_periods(table, from + last * cells.from, to + last * cells.to, {1, 0, 0});
}

void move_shuffled(const MoveTask& task) {
  const MovePlan& plan = task.plan;
  const Axis& repeated = plan.along_axes().back();
  const Axis& across = plan.first_across();
  const int64_t cell = plan.along.extent / repeated.extent;
  alignas(kCacheLine) uint8_t staged[kStagingBytes];
  PieceCursor cursor(plan, task.pieces.begin);
  for (int64_t left = task.pieces.size; left > 0; --left) {
    const MovePiece piece = cursor.next();
    const int64_t first = piece.along.begin / cell;
    const Axis cells{piece.along.size / cell, repeated.from, repeated.to};
    for (int64_t j = piece.across.begin; j < piece.across.end(); ++j) {
      const uint8_t* from = task.from + (piece.from + first * cells.from + j * across.from);
      uint8_t* to = task.to + (piece.to + first * cells.to + j * across.to);
      if (plan.streams) {
        prefetch_partial_lines(to, cells.extent * cells.to);
        shuffle_cells(plan.shuffle, from, staged, cells);
        stream_bytes(staged, to, cells.extent * cells.to, [](int64_t) {});
      } else {
        shuffle_cells(plan.shuffle, from, to, cells);
      }
    }
  }
  if (plan.streams) hwy::FlushStream();
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void move_shuffled(const MoveTask& task) { NIBBLAS_DISPATCH(task.isa, move_shuffled)(task); }

}  // namespace nibblas
#endif
