// Takes staged columns to the output. Past the cache, their whole lines are listed first, so that
// the loops which deal them out among other work have next to nothing to compute.

#if defined(NIBBLAS_PERMUTE_WRITER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_WRITER_INL_H
#undef NIBBLAS_PERMUTE_WRITER_INL_H
#else
#define NIBBLAS_PERMUTE_WRITER_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <utility>

#include "permute/tile.h"
#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// How much is written at a time. Doses of 4 KiB gain nothing over reading and writing in turn.
inline constexpr int64_t kDoseBytes = kSweepRows * kCacheLine;

/// Columns of a tile, transposed into a buffer: one after the other, for each tile of the batch.
struct Staged {
  uint8_t* bytes;
  int64_t pitch;
  /// Counted from the tile's first.
  Range columns;
};

/// Runs of whole lines, none much longer than a dose, that wait to be streamed.
struct LineQueue {
  const Run* next = nullptr;
  const Run* end = nullptr;
  int64_t owed = 0;

  HWY_INLINE void write(int64_t bytes) {
    for (owed += bytes; owed > 0 && next != end; ++next) {
      const Run run = *next;
      int64_t done = 0;
      for (; done + kDoseBytes / 2 <= run.bytes; done += kDoseBytes / 2) {
        NIBBLAS_UNROLL
        for (int i = 0; i < kDoseBytes / 2; i += kCacheLine)
          stream_line(run.from + done + i, run.to + done + i);
      }
      for (; done < run.bytes; done += kCacheLine) stream_line(run.from + done, run.to + done);
      owed -= run.bytes;
    }
  }
};

class Writer {
 public:
  explicit Writer(const MovePlan& plan) : plan_(plan), columns_touch_(plan.columns_touch()) {
    const int64_t row = plan.joined_row_bytes();
    if (row == 0) return;
    std::ranges::fill(masks_, 0xFF);
    for (int64_t i = row - 1; i < std::ssize(masks_); i += row) masks_[i] = 0xF;
  }

  LineQueue& lines() { return lines_; }

  /// Finishes the columns before these. If they go past the cache, the tile and the staging buffer
  /// are in use until the next call.
  HWY_NOINLINE void start(const MoveTile& tile, const Staged& staged) {
    if (tile.rows.end() > plan_.along.extent) clear_padding(tile, staged);
    if (plan_.joined_row_bytes() > 0) clear_joined_padding(tile, staged);
    if (!plan_.streams) {
      Copier copier;
      return visit_runs(tile, staged, copier);
    }
    write_the_rest();
    LineLister lister{runs_};
    visit_runs(tile, staged, lister);
    lines_ = {runs_, lister.next};
    ragged_tile_ = lister.is_ragged ? &tile : nullptr;
    staged_ = staged;
  }

  void finish() {
    if (!plan_.streams) return;
    write_the_rest();
    hwy::FlushStream();
  }

 private:
  struct Copier {
    HWY_INLINE void take(Run run) const { copy_bytes(run.from, run.to, run.bytes); }
  };

  struct PartialLineCopier {
    HWY_INLINE void take(Run run) const { copy_partial_lines(run.from, run.to, run.bytes); }
  };

  struct LineLister {
    Run* next;
    bool is_ragged = false;

    HWY_INLINE void take(Run run) {
      if ((reinterpret_cast<uintptr_t>(run.to) | run.bytes) % kCacheLine != 0) {
        is_ragged = true;
        prefetch_partial_lines(run.to, run.bytes);
        const Range lines = whole_lines(run.to, run.bytes);
        run = {run.from + lines.begin, run.to + lines.begin, lines.size};
      }
      while (run.bytes > kDoseBytes * 3 / 2) {
        *next++ = {run.from, run.to, kDoseBytes};
        run = {run.from + kDoseBytes, run.to + kDoseBytes, run.bytes - kDoseBytes};
      }
      if (run.bytes > 0) *next++ = run;
    }
  };

  HWY_NOINLINE void write_the_rest() {
    lines_.write(2 * kStagingBytes);
    PartialLineCopier copier;
    if (ragged_tile_ != nullptr) visit_runs(*ragged_tile_, staged_, copier);
  }

  void clear_padding(const MoveTile& tile, const Staged staged) const {
    uint8_t* last = staged.bytes + plan_.bytes_of(tile.rows.size) - 1;
    const int64_t count = staged.columns.size * tile.batch;
    for (int64_t j = 0; j < count; ++j) last[j * staged.pitch] &= 0xF;
  }

  void clear_joined_padding(const MoveTile& tile, const Staged staged) const {
    const hn::ScalableTag<uint8_t> d;
    constexpr int64_t kLanes = hn::MaxLanes(d);
    const int64_t row = plan_.joined_row_bytes();
    int64_t count = staged.columns.size * tile.batch;
    int64_t size = plan_.bytes_of(tile.rows.size);
    if (staged.pitch % row == 0) size += (std::exchange(count, 1) - 1) * staged.pitch;
    const int64_t first = plan_.bytes_of(tile.rows.begin) % row;
    const int64_t step = kLanes % row;
    for (uint8_t* bytes = staged.bytes; count > 0; --count, bytes += staged.pitch) {
      int64_t at = 0;
      int64_t phase = first;
      for (; at + kLanes <= size; at += kLanes) {
        hn::StoreU(hn::And(hn::LoadU(d, bytes + at), hn::LoadU(d, masks_ + phase)), d, bytes + at);
        phase += phase + step < row ? step : step - row;
      }
      for (at += row - 1 - phase; at < size; at += row) bytes[at] &= 0xF;
    }
  }

  /// Cuts what the tile owns of the staged columns into runs that are whole in the output.
  template <class Visitor>
  HWY_INLINE void visit_runs(const MoveTile& tile, Staged staged, Visitor& visitor) const {
    int64_t tiles = tile.batch;
    if (tiles > 1 && plan_.tiles_touch()) staged.pitch *= std::exchange(tiles, 1);
    for (int64_t i = 0; i < tiles; ++i, staged.bytes += staged.columns.size * staged.pitch) {
      uint8_t* to = tile.to + i * plan_.in_bytes(plan_.batch_axis().to);
      columns_touch_ ? visit_stretches(tile, staged, to, visitor)
                     : visit_columns(tile, staged, to, visitor);
    }
  }

  template <class Visitor>
  HWY_INLINE void visit_stretches(const MoveTile& tile, const Staged staged, uint8_t* to,
                                  Visitor& visitor) const {
    const int64_t extent = plan_.first_across().extent;
    const int64_t filler = plan_.across.has_filler ? 1 : 0;
    const int64_t* offsets = tile.column_offsets.data() + staged.columns.begin;
    int64_t index = (tile.columns.begin + staged.columns.begin) % extent;
    for (int64_t j = 0; j < staged.columns.size; index = 0) {
      const int64_t count = std::min(extent - filler - index, staged.columns.size - j);
      visitor.take({staged.bytes + j * staged.pitch, to + offsets[j], count * staged.pitch});
      j += count + filler;
    }
  }

  template <class Visitor>
  HWY_INLINE void visit_columns(const MoveTile& tile, const Staged staged, uint8_t* to,
                                Visitor& visitor) const {
    const int64_t* offsets = tile.column_offsets.data() + staged.columns.begin;
    const int64_t first = plan_.bytes_of(tile.along.begin);
    const int64_t size = plan_.bytes_of(tile.along.end()) - first;
    const int64_t left = plan_.bytes_of(plan_.along.extent) - first;
    const int64_t skipped = plan_.bytes_of(tile.rows.begin) - first;
    const int64_t end_unit = plan_.streams ? kCacheLine : 1;
    const int64_t begin_unit = first > 0 ? end_unit : 1;
    const int64_t extent = plan_.first_across().extent;
    int64_t filler = -1;
    if (plan_.across.has_filler) {
      filler = extent - 1 - (tile.columns.begin + staged.columns.begin) % extent;
    } else if (tile.is_aligned && size % kCacheLine == 0) {
      for (int64_t j = 0; j < staged.columns.size; ++j) {
        visitor.take({staged.bytes + j * staged.pitch, to + first + offsets[j], size});
      }
      return;
    }
    for (int64_t j = 0; j < staged.columns.size; ++j) {
      if (j == filler) {
        filler += extent;
        continue;
      }
      uint8_t* column = to + first + offsets[j];
      const int64_t end = std::min(size + gap_to(end_unit, column + size), left);
      const int64_t begin = std::min(gap_to(begin_unit, column), end);
      visitor.take(
          {staged.bytes + (j * staged.pitch + begin - skipped), column + begin, end - begin});
    }
  }

  const MovePlan& plan_;
  const bool columns_touch_;
  LineQueue lines_;
  /// Set while parts of lines wait for their prefetches.
  const MoveTile* ragged_tile_ = nullptr;
  Staged staged_{};
  /// Clears the padding of joined rows.
  uint8_t masks_[kLongestFilledRow / 2 + kCacheLine];
  Run runs_[kStagingBytes / kCacheLine];
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
