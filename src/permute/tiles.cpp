// Moves tiles (tile.h) that are read where they lie: those in cache, and those whose rows are few
// or close together.
//
// A tile is moved in strips. In cache, a strip goes straight to the output if it can. Otherwise it
// is staged, and leaves in runs while the next is staged and the next tile is prefetched.

#include <algorithm>
#include <utility>

#include "permute/tile.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "permute/blocks-inl.h"
#include "permute/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

class TileMover {
 public:
  explicit TileMover(const MoveTask& task)
      : task_(task),
        plan_(task.plan),
        transposes_(plan_.strategy == PermuteStrategy::transpose),
        input_end_(task.from + plan_.input_bytes),
        traffic_(plan_) {}

  void run() {
    PieceCursor cursor(plan_, task_.pieces.begin);
    if (plan_.streams) tiles_[0].locate(task_, cursor.next());
    for (int64_t i = 0; i < task_.pieces.size; ++i) {
      if (!plan_.streams) {
        tiles_[0].locate(task_, cursor.next());
      } else if (i + 1 < task_.pieces.size) {
        tiles_[(i + 1) % 3].locate(task_, cursor.next());
        traffic_.prefetch(tiles_[(i + 1) % 3]);
      }
      move_tile(tiles_[plan_.streams ? i % 3 : 0]);
    }
    traffic_.writer().finish();
  }

 private:
  /// Transposed columns may spill, need padding, or crowd into a few cache sets.
  bool needs_staging(const MoveTile& tile) const {
    return plan_.streams ||
           (transposes_ && (plan_.bytes_of(tile.rows.size) < kShuffleBytes || plan_.padded ||
                            plan_.across.has_filler || plan_.columns_collide()));
  }

  void move_tile(const MoveTile& tile) {
    const StripKernel kernel =
        transposes_ ? transposer(plan_, tile.rows.size) : gatherer(plan_, tile.rows.size);
    const bool stages = needs_staging(tile);
    const int64_t pitch = plan_.bytes_of(tile.rows.size);
    if (stages) space_columns(pitch);
    for (int64_t first = 0; first < tile.columns.size; first += plan_.strip) {
      const Range columns{first, std::min(plan_.strip, tile.columns.size - first)};
      Strip strip = strip_of(tile, columns);
      if (stages) {
        strip.to = staging_[turn_];
        strip.column_offsets = staged_offsets_;
        strip.batch.to = columns.size * pitch;
      }
      kernel(strip, plan_);
      if (stages) traffic_.writer().start(tile, {strip.to, pitch, columns});
      if (plan_.streams) turn_ ^= 1;
    }
  }

  /// A strip that goes straight to the output.
  Strip strip_of(const MoveTile& tile, Range columns) {
    const Axis& batch = plan_.batch_axis();
    return {.from = tile.from + plan_.in_bytes(columns.begin * plan_.first_across().from),
            .row_offsets = tile.row_offsets.data(),
            .rows = tile.rows.size,
            .column_step = plan_.first_across().from,
            .to = tile.to + plan_.in_bytes(tile.rows.begin * plan_.first_along().to),
            .column_offsets = tile.column_offsets.data() + columns.begin,
            .columns = columns.size,
            .row_step = plan_.first_along().to,
            .batch = {tile.batch, plan_.in_bytes(batch.from), plan_.in_bytes(batch.to)},
            .input_end = input_end_,
            .highest_row = tile.row_offsets.highest(),
            .traffic = plan_.streams ? &traffic_ : nullptr};
  }

  void space_columns(int64_t pitch) {
    if (std::exchange(pitch_, pitch) == pitch) return;
    for (int64_t j = 0; j < plan_.strip; ++j) staged_offsets_[j] = j * pitch;
  }

  const MoveTask& task_;
  const MovePlan& plan_;
  const bool transposes_;
  const uint8_t* const input_end_;
  Traffic traffic_;
  int turn_ = 0;
  int64_t pitch_ = 0;
  /// The one being written, the one being staged and the one being prefetched.
  MoveTile tiles_[3];
  int64_t staged_offsets_[kMaxTileSide];
  alignas(kCacheLine) uint8_t staging_[2][kStagingBytes];
};

void move_tiles(const MoveTask& task) { TileMover(task).run(); }

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void move_tiles(const MoveTask& task) { NIBBLAS_DISPATCH(task.isa, move_tiles)(task); }

}  // namespace nibblas
#endif
