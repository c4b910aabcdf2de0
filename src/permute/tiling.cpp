#include "permute/tiling.h"

#include <bit>
#include <numeric>

#include "core/memory.h"

namespace nibblas {
namespace {

/// These leave room in a table for a longer last range, and for the rows that finish a line.
constexpr int64_t kMostRows = 768;
constexpr int64_t kMostColumns = kMaxTileSide * 4 / 5;
/// Short columns are staged this many bytes at a time, so that they make long runs if they touch.
constexpr int64_t kStripBytes = 4 << 10;
/// Shorter runs than this are mostly parts of lines, which cannot be written past the cache.
constexpr int64_t kLeastStreamedRun = 128;

/// What a tile aims for, in bytes. If it is short one way, it is made longer the other way.
struct TileShape {
  int64_t write_run;
  int64_t read_run;
  int64_t area;
};

/// Streaming stores reach full speed in runs of 512 bytes at any pitch, and reads at about twice
/// that. Narrow elements get less, since the buffer must leave half of a level 2 cache free.
constexpr TileShape buffered_shape(int bits) {
  return {bits > 4 ? 512 : 256, bits > 8 ? 1024 : 512, 128 << 10};
}

/// Cuts a group into nearly equal ranges of about `size` and at most `most`, in multiples of
/// `unit`.
void cut_evenly(int64_t size, int64_t most, int64_t unit, AxisGroup& group) {
  if (group.extent <= std::min(size, most)) return group.cut(group.extent);
  const int64_t pieces =
      std::max((group.extent + size / 2) / size, ceil_div(group.extent, round_down(most, unit)));
  group.cut(round_up(ceil_div(group.extent, pieces), unit));
}

/// Ranges of whole lines make tiles read no extra rows, and those of whole cells share a table.
int64_t row_unit(const MovePlan& plan) {
  if (!plan.streams && plan.strategy == PermuteStrategy::gather) {
    return plan.along.extent / plan.along_axes().back().extent;
  }
  const int64_t line = plan.in_units(kCacheLine);
  return line / std::gcd(plan.element, line);
}

void cut_tiles(TileShape shape, int64_t tallest, int64_t column_unit, MovePlan& plan) {
  const int64_t area = plan.elements_in(shape.area);
  const int64_t rows =
      std::max({plan.elements_in(shape.write_run), area / plan.across.extent, int64_t{kSweepRows}});
  const int64_t most = std::min(tallest, kMostRows);
  const int64_t unit = row_unit(plan);
  cut_evenly(rows, most, unit <= std::min(rows, most) ? unit : 1, plan.along);
  const int64_t columns = std::max(plan.elements_in(shape.read_run), area / plan.along.step);
  cut_evenly(columns, kMostColumns, column_unit, plan.across);
}

/// Columns for about kStripBytes, in multiples of `unit`.
int64_t strip_columns(int64_t unit, const MovePlan& plan) {
  return std::max(round_down(plan.elements_in(kStripBytes) / plan.along.longest(), unit), unit);
}

void plan_buffered_tiles(MovePlan& plan) {
  plan.is_buffered = true;
  const int64_t columns = plan.elements_in(slot_width(plan.lane_bits()));
  cut_tiles(buffered_shape(plan.lane_bits()), plan.elements_in(kStagingBytes / 2) / columns,
            plan.elements_in(kCacheLine), plan);
  plan.strip = strip_columns(columns, plan);
}

void plan_unbuffered_tiles(MovePlan& plan) {
  // One tile is prefetched while another is moved. In cache, a store that misses costs the most.
  const TileShape shape = plan.streams
                              ? TileShape{512, plan.element < 16 ? 256 : 1024, 16 << 10}
                              : TileShape{plan.columns_collide() ? 512 : 2048, 256, 32 << 10};
  const bool gathers = plan.strategy == PermuteStrategy::gather;
  const int64_t line =
      std::max<int64_t>(plan.elements_in(kCacheLine), gathers && !plan.streams ? 8 : 1);
  const int64_t tallest = plan.elements_in(kStagingBytes * 2 / 3) /
                          std::min(plan.elements_in(kCacheLine), plan.across.extent);
  cut_tiles(shape, tallest, gathers ? 1 : line, plan);
  plan.strip = std::min(strip_columns(line, plan), plan.across.longest());
  // A short column may spill by a vector.
  const int64_t room = (kStagingBytes - kCacheLine) / plan.bytes_of(most_rows(plan));
  if (plan.strip > room) plan.strip = static_cast<int64_t>(std::bit_floor<uint64_t>(room));
}

/// Puts several small tiles in one piece, along the first of the remaining axes.
void plan_batch(MovePlan& plan) {
  if (plan.along.pieces * plan.across.pieces > 1 || plan.rest_axes().empty()) return;
  const int64_t tiles = kPieceBytes / (plan.bytes_of(plan.along.extent) * plan.across.extent);
  if (tiles < 2) return;
  plan.strip = plan.across.extent;
  plan.batch = {.rank = 1, .extent = plan.rest_axes()[0].extent};
  plan.batch.cut(tiles);
}

/// Whether a tile has more rows than memory can follow at once, and a line's width of each.
bool needs_buffer(const MovePlan& plan) {
  return plan.streams && plan.strategy == PermuteStrategy::transpose &&
         plan.along.extent > 2 * kSweepRows && plan.bytes_of(plan.along.extent) >= 32 &&
         plan.bytes_of(plan.across.extent) >= kCacheLine &&
         plan.bytes_of(plan.along.extent * plan.across.extent) > kStripBytes;
}

/// How many bytes of the output lie together.
int64_t run_bytes(const MovePlan& plan) {
  return plan.bytes_of(plan.along.extent) *
         (plan.columns_touch() ? plan.first_across().extent : 1) *
         (plan.tiles_touch() ? plan.batch.step : 1);
}

}  // namespace

void plan_tiles(PermuteStrategy strategy, MovePlan& plan) {
  plan.strategy = strategy;
  plan.streams &= plan.first_along().to == plan.element;
  if (needs_buffer(plan)) {
    plan_buffered_tiles(plan);
  } else {
    plan_unbuffered_tiles(plan);
    plan_batch(plan);
  }
  plan.streams &= run_bytes(plan) >= kLeastStreamedRun;
}

int64_t most_rows(const MovePlan& plan) {
  const bool finishes_lines = plan.streams && plan.along.pieces > 1;
  return round_up(plan.along.longest(), plan.in_units(1)) +
         (finishes_lines ? ceil_div(plan.in_units(kCacheLine), plan.element) : 0);
}

}  // namespace nibblas
