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

#include <span>

#include "permute/axes.h"
#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

inline constexpr int64_t kAllLines = INT64_MAX;
/// How much is staged between two doses.
inline constexpr int64_t kDoseBytes = 16 * kCacheLine;

/// Fetches the rows of a tile into the level 2 cache, in order.
class Prefetcher {
 public:
  /// Each row is `bytes` long, and starts at `from` plus its offset among `axes`, which counts
  /// nibbles if `shift` is 1.
  void start(const uint8_t* from, int64_t bytes, std::span<const Axis> axes, Range rows,
             int shift) {
    position_ = Odometer(axes, rows.begin);
    from_ = from;
    bytes_ = bytes;
    rows_left_ = rows.size;
    shift_ = shift;
  }

  HWY_INLINE void fetch(int64_t lines) {
    const uint8_t* line = line_;
    const uint8_t* end = end_;
    while (lines > 0 && (line < end || rows_left_ > 0)) {
      if (line >= end) {
        const uint8_t* row = from_ + (position_.from() >> shift_);
        if (row != end) line = row - reinterpret_cast<uintptr_t>(row) % kCacheLine;
        end = row + bytes_;
        position_.advance();
        --rows_left_;
      }
      for (; lines > 0 && line < end; --lines, line += kCacheLine) __builtin_prefetch(line, 0, 2);
    }
    line_ = line;
    end_ = end;
  }

 private:
  Odometer position_{{}, 0};
  const uint8_t* from_ = nullptr;
  int64_t bytes_ = 0;
  int64_t rows_left_ = 0;
  int shift_ = 0;
  const uint8_t* line_ = nullptr;
  const uint8_t* end_ = nullptr;
};

struct Run {
  const uint8_t* from;
  uint8_t* to;
  int64_t bytes;
};

/// Writes runs past the cache, in order.
class Streamer {
 public:
  /// Finishes the runs before these.
  void start(std::span<const Run> runs) {
    for (const Run& run : runs) prefetch_partial_lines(run.to, run.bytes);
    write(kAllLines);
    waiting_ = runs;
  }

  HWY_INLINE void write(int64_t lines) {
    auto [from, to, bytes] = current_;
    while (lines > 0 && (bytes > 0 || !waiting_.empty())) {
      if (bytes == 0) {
        const Run run = waiting_.front();
        waiting_ = waiting_.subspan(1);
        const Range whole = copy_partial_lines(run.from, run.to, run.bytes);
        from = run.from + whole.begin;
        to = run.to + whole.begin;
        bytes = whole.size;
      }
      for (; lines > 0 && bytes > 0; --lines, bytes -= kCacheLine) {
        stream_line(from, to);
        from += kCacheLine;
        to += kCacheLine;
      }
    }
    current_ = {from, to, bytes};
  }

 private:
  Run current_{};
  std::span<const Run> waiting_;
};

struct Traffic {
  Prefetcher reads;
  Streamer writes;

  /// Keeps pace with this much staging. Rows that start inside a line take more lines to read.
  HWY_NOINLINE void advance(int64_t lines) {
    reads.fetch(lines + lines / 8);
    writes.write(lines);
  }
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
