// A tile's rows are a range of `along`, and its columns a range of `across` (plan.h):
//
//   element (i, j) moves from  row_offset[i] + j * size  to  column_offset[j] + i * size
//
// It is moved in strips about a cache line wide. A strip is transposed into a staging buffer, which
// each column leaves as one run. For a large tensor, that happens while the next strip is staged
// and the next tile is prefetched row by row, so that memory sees long runs both ways.
//
// Only whole lines can be written past the cache. So a tile owns the output lines that start in
// its range, and also reads the few further rows that finish them.

#include <algorithm>

#include "permute/grid.h"
#include "permute/move.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "permute/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "permute/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

class TileMover {
 public:
  explicit TileMover(const MoveTask& task)
      : task_(task),
        plan_(task.plan),
        shift_(plan_.in_nibbles ? 1 : 0),
        bits_(plan_.element * 8 >> shift_),
        least_(plan_.strategy == PermuteStrategy::transpose ? 128 / bits_ : 1),
        column_bytes_(bytes_of(plan_.along.extent)),
        line_(plan_.streams ? kCacheLine : 1),
        phase_(line_),
        is_dense_(plan_.first_along().to == plan_.element),
        copy_(grid_copy(task.isa, plan_.element)),
        transpose_strip_(strip_transposer(bits_)) {
    for (const Axis& axis : plan_.across_axes()) phase_ |= axis.to >> shift_;
    phase_ &= -phase_;
  }

  void run() {
    PieceCursor cursor(plan_, task_.pieces.begin);
    MovePiece tile = cursor.next();
    for (int64_t left = task_.pieces.size; left > 0; --left) {
      const MovePiece next = cursor.next();
      if (plan_.streams && left > 1) prefetch(next);
      locate_rows(rows_to_read(tile));
      needs_staging() ? move_staged(tile) : move_directly(tile);
      tile = next;
    }
    if (!plan_.streams) return;
    traffic_.writes.write(kAllLines);
    hwy::FlushStream();
  }

 private:
  struct Staging {
    alignas(kCacheLine) uint8_t bytes[kStagingBytes];
    Run runs[kMaxStripColumns];
  };

  int64_t bytes_of(int64_t elements) const { return (elements * bits_ + 7) >> 3; }

  const uint8_t* input(const MovePiece& tile, int64_t column) const {
    return task_.from + ((tile.from + column * plan_.first_across().from) >> shift_);
  }

  /// The byte of `column` where the tiles that meet at `row` hand over: the next multiple of
  /// `alignment`, plus `extra`.
  int64_t boundary(const uint8_t* column, int64_t row, int64_t alignment, int64_t extra = 0) const {
    if (row == 0) return 0;
    const int64_t byte = bytes_of(row);
    return std::min(byte + gap_to(alignment, column + byte) + extra, column_bytes_);
  }

  /// The rows that hold what the tile owns of any of its columns.
  Range rows_to_read(const MovePiece& tile) const {
    if (plan_.along.pieces == 1) return {0, round_up(plan_.along.extent, 1 << shift_)};
    const uint8_t* column = task_.to + (tile.to >> shift_);
    const int64_t begin = boundary(column, tile.along.begin, phase_) * 8 / bits_;
    const int64_t end =
        ceil_div(boundary(column, tile.along.end(), phase_, line_ - phase_) * 8, bits_);
    const int64_t size = std::max(end - begin, least_);
    return {end - size, size};
  }

  void prefetch(const MovePiece& tile) {
    if (plan_.across.rank > 0 && plan_.first_across().from != plan_.element) return;
    traffic_.reads.start(input(tile, tile.across.begin), bytes_of(tile.across.size),
                         plan_.along_axes(), rows_to_read(tile), shift_);
  }

  void locate_rows(Range rows) {
    if (rows.begin == rows_.begin && rows.size == rows_.size) return;
    rows_ = rows;
    // The row that pads an odd column wraps round to row 0, and is cleared once it is staged.
    Odometer position(plan_.along_axes(), rows.begin);
    for (int64_t i = 0; i < rows.size; ++i, position.advance()) {
      row_offsets_[i] = position.from() >> shift_;
    }
  }

  /// In cache, columns at one pitch are transposed in place, unless that pitch would crowd them
  /// into a few cache sets or an odd edge would spill.
  bool needs_staging() const {
    return plan_.streams || plan_.strategy == PermuteStrategy::gather || plan_.across.rank > 1 ||
           !is_dense_ || (plan_.first_across().to >> shift_) % 512 == 0 ||
           (plan_.in_nibbles && (plan_.padded || plan_.across.extent % 2 != 0));
  }

  void move_directly(const MovePiece& tile) {
    const int64_t pitch = plan_.first_across().to >> shift_;
    uint8_t* to = task_.to + ((tile.to >> shift_) + bytes_of(rows_.begin));
    for (int64_t first = tile.across.begin; first < tile.across.end(); first += plan_.strip) {
      const Range columns = columns_to_read(tile, first);
      transpose_strip_(strip_of(tile, columns, to + columns.begin * pitch, pitch), nullptr);
    }
  }

  void move_staged(const MovePiece& tile) {
    const int64_t pitch = bytes_of(rows_.size);
    for (int64_t first = tile.across.begin; first < tile.across.end(); first += plan_.strip) {
      const Range columns = columns_to_read(tile, first);
      Staging& staging = staging_[turn_];
      plan_.strategy == PermuteStrategy::gather ? gather(tile, columns, staging.bytes)
                                                : transpose(tile, columns, staging.bytes);
      const std::span runs(
          staging.runs, list_runs(tile, {first, columns.end() - first},
                                  staging.bytes + (first - columns.begin) * pitch, staging.runs));
      if (plan_.streams) {
        traffic_.writes.start(runs);
        turn_ ^= 1;
      } else {
        for (const Run& run : runs) write_through_cache(run);
      }
    }
  }

  /// The strip that starts at `first`, widened backwards if it is too narrow to transpose.
  Range columns_to_read(const MovePiece& tile, int64_t first) const {
    const int64_t end = std::min(first + plan_.strip, tile.across.end());
    const int64_t begin = std::min(first, end + (end & shift_) - least_);
    return {begin, end - begin};
  }

  Strip strip_of(const MovePiece& tile, Range columns, uint8_t* to, int64_t pitch) const {
    return {
        input(tile, columns.begin), bytes_of(columns.size), row_offsets_, rows_.size, to, pitch};
  }

  void transpose(const MovePiece& tile, Range columns, uint8_t* staged) {
    const int64_t pitch = bytes_of(rows_.size);
    transpose_strip_(strip_of(tile, columns, staged, pitch), plan_.streams ? &traffic_ : nullptr);
    if (rows_.end() <= plan_.along.extent) return;
    for (int64_t j = 1; j <= columns.size; ++j) staged[j * pitch - 1] &= 0xF;
  }

  void gather(const MovePiece& tile, Range columns, uint8_t* staged) {
    const int64_t size = plan_.element;
    const int64_t dose = plan_.streams ? ceil_div(kDoseBytes, columns.size * size) : rows_.size;
    for (int64_t row = 0; row < rows_.size; row += dose) {
      const int64_t rows = std::min(dose, rows_.size - row);
      copy_({.from = input(tile, columns.begin),
             .to = staged + row * size,
             .inner = {columns.size, plan_.first_across().from, rows_.size * size},
             .outer = {rows, 0, size},
             .element_bytes = size,
             .padded = plan_.padded,
             .outer_offsets = row_offsets_ + row});
      if (plan_.streams) traffic_.advance(rows * columns.size * size / kCacheLine);
    }
  }

  /// Lists what the tile owns of these columns, and returns the number of runs.
  int list_runs(const MovePiece& tile, Range columns, const uint8_t* staged,
                Run* HWY_RESTRICT runs) const {
    const Axis axis = plan_.first_across();
    const int64_t pitch = bytes_of(rows_.size);
    const int64_t skipped = bytes_of(rows_.begin);
    const int64_t step = axis.to >> shift_;
    const bool columns_touch = plan_.along.pieces == 1 && is_dense_ && step == pitch;
    Odometer outer(plan_.across_axes().subspan(std::min(plan_.across.rank, 1)),
                   columns.begin / axis.extent);
    int count = 0;
    for (int64_t index = columns.begin % axis.extent, left = columns.size; left > 0; index = 0) {
      const int64_t stretch = std::min(left, axis.extent - index);
      uint8_t* first = task_.to + ((tile.to + outer.to() + index * axis.to) >> shift_);
      if (columns_touch) runs[count++] = {staged, first, stretch * pitch};
      for (int64_t j = 0; !columns_touch && j < stretch; ++j) {
        uint8_t* column = first + j * step;
        const int64_t begin = boundary(column, tile.along.begin, line_);
        const int64_t end = boundary(column, tile.along.end(), line_);
        const int64_t place = is_dense_ ? begin : tile.along.begin * plan_.first_along().to;
        runs[count++] = {staged + j * pitch + (begin - skipped), column + place, end - begin};
      }
      staged += stretch * pitch;
      left -= stretch;
      outer.advance();
    }
    return count;
  }

  void write_through_cache(const Run& run) const {
    const int64_t size = plan_.element;
    if (is_dense_) return copy_bytes(run.from, run.to, run.bytes);
    copy_({run.from, run.to, {run.bytes / size, size, plan_.first_along().to}, kUnitAxis, size});
  }

  const MoveTask& task_;
  const MovePlan& plan_;
  const int shift_;  ///< From the plan's offsets to bytes.
  const int64_t bits_;
  const int64_t least_;  ///< The fewest rows or columns that can be staged.
  const int64_t column_bytes_;
  const int64_t line_;   ///< What tiles own whole.
  int64_t phase_;        ///< The largest power of two up to that which divides all column offsets.
  const bool is_dense_;  ///< Whether a column's elements touch in the output.
  const GridCopy copy_;
  const StripTransposer transpose_strip_;
  Traffic traffic_;
  Range rows_;
  int64_t row_offsets_[kMaxTileRows];
  int turn_ = 0;
  Staging staging_[2];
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
