// The memory traffic of the tile strategies. A core can have only a few lines on their way to or
// from memory, so reads and writes are dealt out in small doses between the shuffles, which would
// otherwise take turns with them.

#if defined(NIBBLAS_PERMUTE_TRAFFIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_TRAFFIC_INL_H
#undef NIBBLAS_PERMUTE_TRAFFIC_INL_H
#else
#define NIBBLAS_PERMUTE_TRAFFIC_INL_H
#endif

#include <hwy/highway.h>

#include "permute/writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

HWY_INLINE void prefetch_rows(const uint8_t* from, const int64_t* rows) {
  NIBBLAS_UNROLL
  for (int i = 0; i < kSweepRows; ++i) __builtin_prefetch(from + rows[i]);
}

/// Goes over rows of the input, kSweepRows at a time, in steps one cache line wide.
struct Sweep {
  const uint8_t* from = nullptr;
  const int64_t* rows = nullptr;
  int64_t rows_left = 0;
  int64_t width = 0;
  int64_t byte = 0;

  bool done() const { return rows_left <= 0; }

  HWY_INLINE void prefetch() {
    if (byte == 0) prefetch_rows(from, rows);
    byte += kCacheLine;
    prefetch_rows(from + (std::min(byte, width) - 1), rows);
    if (byte < width) return;
    byte = 0;
    rows += kSweepRows;
    rows_left -= kSweepRows;
  }
};

/// For tiles that are read where they lie: it fetches the next one, and writes the last strip.
class Traffic {
 public:
  explicit Traffic(const MovePlan& plan) : plan_(plan), writer_(plan) {}

  Writer& writer() { return writer_; }

  void prefetch(const MoveTile& tile) {
    const int64_t stride = plan_.first_across().from;
    const int64_t width = plan_.in_bytes((tile.columns.size - 1) * stride) + plan_.bytes_of(1);
    const int64_t tile_bytes = plan_.bytes_of(tile.rows.size * tile.columns.size);
    tile_step_ = plan_.in_bytes(plan_.batch_axis().from);
    first_ = {tile.from, tile.row_offsets.data(), tile.rows.size, width};
    tiles_left_ = tile.batch;
    const int64_t span = tile.row_offsets.highest() - tile.row_offsets.lowest() + width +
                         (tile.batch - 1) * tile_step_;
    if (stride < 0 || tile_step_ < 0 || stride > std::max<int64_t>(plan_.element, kCacheLine)) {
      tiles_left_ = 0;
    } else if (span <= 2 * tile_bytes * tile.batch) {
      // Rows that nearly touch are fetched as one block, which saves asking twice for a line.
      for (int i = 0; i < kSweepRows; ++i) parts_[i] = span * i / kSweepRows;
      first_ = {tile.from + tile.row_offsets.lowest(), parts_, kSweepRows,
                ceil_div(span, kSweepRows)};
      tiles_left_ = 1;
    }
    sweep_ = tiles_left_ > 0 ? first_ : Sweep();
    const int64_t steps =
        ceil_div(first_.rows_left, kSweepRows) * ceil_div(first_.width, kCacheLine);
    step_bytes_ = tile_bytes * tile.batch / std::max<int64_t>(steps * tiles_left_, 1);
    unread_ = 0;
  }

  /// Keeps pace with this much staging.
  HWY_NOINLINE void advance(int64_t bytes) {
    for (unread_ += bytes; unread_ > 0 && !sweep_.done(); unread_ -= step_bytes_) {
      sweep_.prefetch();
      if (!sweep_.done() || --tiles_left_ == 0) continue;
      first_.from += tile_step_;
      sweep_ = first_;
    }
    writer_.lines().write(bytes);
  }

 private:
  const MovePlan& plan_;
  Writer writer_;
  Sweep first_;
  Sweep sweep_;
  int64_t parts_[kSweepRows] = {};
  int64_t tiles_left_ = 0;
  int64_t tile_step_ = 0;
  int64_t step_bytes_ = 0;  ///< How much staging one step of the sweep keeps pace with.
  int64_t unread_ = 0;
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
