// Transposes large tiles (tile.h) through a buffer that fits the level 2 cache.
//
// Memory is fast only for a few long reads at a time and for writes of several lines, but a tile
// with long columns has hundreds of rows. So it enters the buffer 8 rows at a time, while the tile
// before it leaves by columns. Reads, shuffles and writes then overlap, and each part of the buffer
// is refilled while it is still in level 1, which is a fifth faster than two buffers are.

#include <algorithm>

#include "permute/slot_pool.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/exchange.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "permute/steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

struct Loops {
  decltype(&Steps<8>::exchange_strip) exchange_strip;
  decltype(&Steps<8>::fill_the_rest) fill_the_rest;
};

template <int kBits = 4>
Loops loops_for(int bits) {
  if constexpr (kBits < 64) {
    if (bits > kBits) return loops_for<2 * kBits>(bits);
  }
  return {Steps<kBits>::exchange_strip, Steps<kBits>::fill_the_rest};
}

class Exchanger {
 public:
  explicit Exchanger(const MoveTask& task)
      : task_(task),
        plan_(task.plan),
        loops_(loops_for(plan_.lane_bits())),
        pool_(plan_, task.buffer),
        writer_(plan_) {}

  void run() {
    PieceCursor cursor(plan_, task_.pieces.begin);
    const int64_t count = task_.pieces.size;
    tile(0).locate(task_, cursor.next());
    for (int64_t i = 0; i < count; ++i) {
      if (i + 1 < count) tile(i + 1).locate(task_, cursor.next());
      Progress progress = pool_.start(tile(i), tile(std::min(i + 1, count - 1)));
      if (i > 0) empty(tile(i - 1), progress);
      loops_.fill_the_rest(progress, writer_.lines());
      pool_.finish(tile(i));
    }
    Progress progress = pool_.start();
    empty(tile(count - 1), progress);
    writer_.finish();
  }

 private:
  /// One is being written, one emptied, one filled and one prefetched.
  MoveTile& tile(int64_t index) { return tiles_[index % 4]; }

  void empty(const MoveTile& tile, Progress& progress) {
    const int64_t rows = pool_.padded_rows(tile);
    const int64_t pitch = plan_.bytes_of(plan_.along.pieces == 1 ? tile.rows.size : rows);
    const int64_t columns = tile.columns.size;
    const int64_t strip = plan_.elements_in(slot_width(plan_.lane_bits()));
    // The strips of an overlapping last read start early, so as to end with the tile's last byte.
    const int64_t padded = round_up(columns, plan_.in_units(1));
    const int64_t whole = round_down(padded, plan_.elements_in(kCacheLine));
    const int64_t early = round_up(padded, strip) - padded;
    const auto start_of = [&](int64_t column) { return column < whole ? column : column - early; };

    for (int64_t first = 0, done = 0; first < columns; first += plan_.strip) {
      uint8_t* staging = staging_[turn_];
      int64_t end = done;
      for (int64_t next = first; next < std::min(first + plan_.strip, columns); next += strip) {
        loops_.exchange_strip(progress, writer_.lines(), rows,
                              staging + (start_of(next) - start_of(first)) * pitch, pitch);
        end = std::min(start_of(next) + strip, columns);
      }
      writer_.start(tile, {staging + (done - start_of(first)) * pitch, pitch, {done, end - done}});
      done = end;
      if (plan_.streams) turn_ ^= 1;
    }
  }

  const MoveTask& task_;
  const MovePlan& plan_;
  const Loops loops_;
  SlotPool pool_;
  Writer writer_;
  int turn_ = 0;
  MoveTile tiles_[4];
  alignas(kCacheLine) uint8_t staging_[2][kStagingBytes];
};

void exchange_tiles(const MoveTask& task) { Exchanger(task).run(); }

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void exchange_tiles(const MoveTask& task) { NIBBLAS_DISPATCH(task.isa, exchange_tiles)(task); }

}  // namespace nibblas
#endif
