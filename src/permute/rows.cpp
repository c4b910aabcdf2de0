// Copies long runs of bytes. A piece is a range of the bytes of a row, in a range of the rows.

#include <algorithm>
#include <cstring>

#include "permute/move.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

struct Row : Run {
  bool is_padded;

  /// Writes the last byte if it holds padding, and leaves it out of the run.
  void pad() {
    if (!is_padded) return;
    --bytes;
    to[bytes] = from[bytes] & 0xF;
  }
};

/// Goes through the rows of some pieces. An empty one follows the last.
class RowCursor {
 public:
  RowCursor(const MoveTask& task, Range pieces)
      : task_(task), cursor_(task.plan, pieces.begin), pieces_left_(pieces.size) {}

  HWY_INLINE Row next() {
    const MovePlan& plan = task_.plan;
    if (piece_.across.size == 0) {
      if (pieces_left_ == 0) return {{task_.from, task_.to, 0}, false};
      --pieces_left_;
      piece_ = cursor_.next();
    }
    const int64_t row = piece_.across.begin++;
    --piece_.across.size;
    return {{task_.from + (piece_.from + piece_.along.begin + row * plan.first_across().from),
             task_.to + (piece_.to + piece_.along.begin + row * plan.first_across().to),
             piece_.along.size},
            plan.padded && piece_.along.end() == plan.element};
  }

 private:
  const MoveTask& task_;
  PieceCursor cursor_;
  int64_t pieces_left_;
  MovePiece piece_{};
};

/// Streams rows a little at a time. The hardware cannot foresee the jump from one row to the next,
/// so prefetches run ahead across it.
class RowStream {
 public:
  RowStream(const MoveTask& task, Range pieces) : rows_(task, pieces), next_(rows_.next()) {}

  /// Returns false once there is nothing left.
  bool advance() {
    constexpr int64_t kStep = 512;
    constexpr int64_t kLead = 768;
    if (row_.bytes == 0 && !start_row()) return false;
    const auto [from, to, bytes] = row_;
    const int64_t now = std::min(bytes, kStep);
    for (int64_t done = 0; done < now; done += kCacheLine) {
      const int64_t beyond = done + kLead - (bytes + kCacheLine);
      __builtin_prefetch(beyond < 0 ? from + done + kLead : next_.from + beyond);
      stream_line(from + done, to + done);
    }
    row_ = {from + now, to + now, bytes - now};
    return true;
  }

 private:
  bool start_row() {
    if (next_.bytes == 0) return false;
    next_.pad();
    const Range lines = copy_partial_lines(next_.from, next_.to, next_.bytes);
    row_ = {next_.from + lines.begin, next_.to + lines.begin, lines.size};
    next_ = rows_.next();
    prefetch_partial_lines(next_.to, next_.bytes);
    return true;
  }

  RowCursor rows_;
  Run row_{};
  Row next_;
};

/// Memory serves a few streams faster than it serves one.
void stream_rows(const MoveTask& task) {
  const auto quarter = [&](int64_t i) {
    const int64_t begin = task.pieces.size * i / 4;
    return Range{task.pieces.begin + begin, task.pieces.size * (i + 1) / 4 - begin};
  };
  RowStream streams[] = {
      {task, quarter(0)}, {task, quarter(1)}, {task, quarter(2)}, {task, quarter(3)}};
  // They are staggered, since at one offset in their pages they are a fifth slower.
  for (size_t i = 0; i < std::size(streams); ++i) {
    for (size_t step = 0; step < 2 * i; ++step) streams[i].advance();
  }
  for (bool is_busy = true; is_busy;) {
    is_busy = false;
    for (RowStream& stream : streams) is_busy |= stream.advance();
  }
  hwy::FlushStream();
}

void move_rows(const MoveTask& task) {
  if (task.plan.streams) return stream_rows(task);
  // From here up, the C library knows better instructions.
  constexpr int64_t kLongCopy = 4096;
  RowCursor rows(task, task.pieces);
  for (Row run = rows.next(); run.bytes > 0; run = rows.next()) {
    run.pad();
    if (run.bytes < kLongCopy) {
      copy_bytes(run.from, run.to, run.bytes);
    } else {
      std::memcpy(run.to, run.from, run.bytes);
    }
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void move_rows(const MoveTask& task) { NIBBLAS_DISPATCH(task.isa, move_rows)(task); }

}  // namespace nibblas
#endif
