// Moves periods of cells by their table (shuffle_table.h).
//
// One chunk's shuffles stay in registers while it is moved for every period of a piece. Each
// 16-byte block of a vector works on a period of its own.

#include <algorithm>
#include <cstdlib>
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

using Tag = hn::CappedTag<uint8_t, 32>;
using Vector = hn::Vec<Tag>;
constexpr int kBlocks = kVectorBytes<Tag> / kShuffleBytes;

HWY_INLINE Vector select_bits(Vector mask, Vector set, Vector clear) {
  return hn::Or(hn::And(mask, set), hn::AndNot(mask, clear));
}

/// Makes bytes of one nibble of each of `lows` and `highs`.
HWY_INLINE Vector join_nibbles(Vector lows, Vector highs, Vector from_high) {
  const Tag d;
  const hn::Repartition<uint16_t, Tag> d16;
  const Vector lowered = hn::BitCast(d, hn::ShiftRight<4>(hn::BitCast(d16, lows)));
  const Vector raised = hn::BitCast(d, hn::ShiftLeft<4>(hn::BitCast(d16, highs)));
  return select_bits(hn::Set(d, 0xF), select_bits(from_high, lowered, lows),
                     select_bits(from_high, highs, raised));
}

/// Moves one chunk of each period. There are at least kBlocks, and their strides count bytes. An
/// odd last one is moved together with the one before it.
template <int kPlanes, int kWindows>
HWY_INLINE void shuffle_chunk(const Window* windows, const uint8_t* from, uint8_t* to,
                              Axis periods) {
  const Tag d;
  Vector indices[kPlanes][kWindows];
  Vector from_high = hn::Zero(d);
  int64_t offsets[kWindows];
  NIBBLAS_UNROLL
  for (int i = 0; i < kWindows; ++i) {
    indices[0][i] = hn::LoadDup128(d, windows[i].indices[0].data());
    indices[kPlanes - 1][i] = hn::LoadDup128(d, windows[i].indices[kPlanes - 1].data());
    from_high = hn::Or(from_high, hn::LoadDup128(d, windows[i].from_high.data()));
    offsets[i] = windows[i].offset;
  }
  for (int64_t left = periods.extent;;) {
    Vector chunk = hn::Zero(d);
    Vector highs = hn::Zero(d);
    NIBBLAS_UNROLL
    for (int i = 0; i < kWindows; ++i) {
      const Vector window = load_blocks(d, from + offsets[i], periods.from);
      chunk = hn::Or(chunk, hn::TableLookupBytesOr0(window, indices[0][i]));
      highs = hn::Or(highs, hn::TableLookupBytesOr0(window, indices[kPlanes - 1][i]));
    }
    if constexpr (kPlanes == 2) chunk = join_nibbles(chunk, highs, from_high);
    store_blocks(chunk, d, to, periods.to);
    left -= kBlocks;
    if (HWY_LIKELY(left >= kBlocks)) {
      from += kBlocks * periods.from;
      to += kBlocks * periods.to;
    } else if (left > 0) {
      from += periods.from;
      to += periods.to;
    } else {
      return;
    }
  }
}

template <int kPlanes, int kWindows = 1>
void shuffle_chunks(const ShuffleTable& table, const Windows& windows, const uint8_t* from,
                    uint8_t* to, Axis periods) {
  if constexpr (kWindows < kMaxWindows) {
    if (windows.per_chunk > kWindows) {
      return shuffle_chunks<kPlanes, kWindows + 1>(table, windows, from, to, periods);
    }
  }
  for (int64_t chunk = 0; chunk * kShuffleBytes < table.bytes; ++chunk) {
    shuffle_chunk<kPlanes, kWindows>(&windows.all[chunk * kWindows], from,
                                     to + table.chunk_start(chunk), periods);
  }
}

/// `from` and the strides count in the plan's units.
void shuffle_periods(const MoveTask& task, int64_t from, uint8_t* to, Axis periods) {
  const MovePlan& plan = task.plan;
  // A lone period fills every block.
  periods = periods.extent < kBlocks
                ? Axis{kBlocks, 0, 0}
                : Axis{periods.extent, plan.in_bytes(periods.from), plan.in_bytes(periods.to)};
  const auto shuffle = plan.in_nibbles ? shuffle_chunks<2> : shuffle_chunks<1>;
  shuffle(plan.shuffle, plan.shuffle.windows[plan.in_nibbles ? from & 1 : 0],
          task.from + plan.in_bytes(from), to, periods);
}

/// Moves at least a period of cells. A last part of a period overlaps the one before it.
void shuffle_cells(const MoveTask& task, int64_t from, uint8_t* to, Axis cells) {
  if (task.plan.in_nibbles && cells.to == 1 && cells.extent % 2 != 0) {
    --cells.extent;
    to[cells.extent / 2] = nibble_at(task.from, from + cells.extent * cells.from);
  }
  const int64_t period = task.plan.shuffle.cells;
  shuffle_periods(task, from, to, {cells.extent / period, cells.from * period, cells.to * period});
  if (cells.extent % period == 0) return;
  const int64_t last = cells.extent - period;
  shuffle_periods(task, from + last * cells.from, to + task.plan.in_bytes(last * cells.to),
                  kUnitAxis);
}

/// A chunk's pass over a piece takes strides that the hardware's prefetcher does not follow.
class Prefetcher {
 public:
  explicit Prefetcher(const MoveTask& task)
      : task_(task),
        stride_(task.plan.in_bytes(task.plan.along_axes().back().from * task.plan.shuffle.cells)) {
    // It costs more than it saves in cache, and where periods are short or close together.
    if (task.plan.bytes() < kStreamingBytes / 2 || std::abs(stride_) <= kCacheLine ||
        task.plan.shuffle.bytes <= 2 * kShuffleBytes) {
      return;
    }
    const std::vector<Window>& windows = task.plan.shuffle.windows[0].all;
    for (const Window& window : windows) lines_[count_++] = window.offset;
    std::sort(lines_, lines_ + count_);
    // Keeps few enough offsets that they still leave no gap of a whole line.
    int kept = 0;
    for (int i = 0; i < count_; ++i) {
      if (i == 0 || i + 1 == count_ || lines_[i + 1] - lines_[kept - 1] > kCacheLine)
        lines_[kept++] = lines_[i];
    }
    count_ = kept;
  }

  /// Fetches what shuffle_cells would read.
  void fetch(int64_t from, Axis cells) const {
    if (count_ == 0) return;
    const MovePlan& plan = task_.plan;
    const int64_t periods = ceil_div(cells.extent, plan.shuffle.cells);
    const uintptr_t start = reinterpret_cast<uintptr_t>(task_.from) + plan.in_bytes(from);
    for (int64_t period = 0; period < periods; ++period) {
      for (int i = 0; i < count_; ++i) prefetch_address(start + period * stride_ + lines_[i]);
    }
  }

 private:
  const MoveTask& task_;
  int64_t stride_;  // bytes from one period to the next
  int count_ = 0;
  int64_t lines_[kMaxCellBytes / kShuffleBytes * kMaxWindows];
};

void move_shuffled(const MoveTask& task) {
  const MovePlan& plan = task.plan;
  const Axis& repeated = plan.along_axes().back();
  const Axis& across = plan.first_across();
  const int64_t cell = plan.along.extent / repeated.extent;
  alignas(kCacheLine) uint8_t staged[kPieceBytes];
  PieceCursor cursor(plan, task.pieces.begin);
  const Prefetcher prefetcher(task);
  MovePiece next = cursor.next();
  for (int64_t left = task.pieces.size; left > 0; --left) {
    const MovePiece piece = std::exchange(next, cursor.next());
    const int64_t ahead = next.from + next.along.begin / cell * repeated.from +
                          (next.across.begin - piece.across.begin) * across.from;
    const int64_t first = piece.along.begin / cell;
    const Axis cells{piece.along.size / cell, repeated.from, repeated.to};
    for (int64_t j = piece.across.begin; j < piece.across.end(); ++j) {
      const int64_t from = piece.from + first * cells.from + j * across.from;
      uint8_t* to = task.to + plan.in_bytes(piece.to + first * cells.to + j * across.to);
      prefetcher.fetch(ahead + j * across.from, cells);
      if (plan.streams) {
        const int64_t bytes = ceil_div(cells.extent * cells.to, plan.in_units(1));
        prefetch_partial_lines(to, bytes);
        shuffle_cells(task, from, staged, cells);
        stream_bytes(staged, to, bytes);
      } else {
        shuffle_cells(task, from, to, cells);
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
