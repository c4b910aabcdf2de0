// Writes and reads rows of any length and alignment, for kernels that work in whole vectors.

#if defined(NIBBLAS_QUANTIZE_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_RUNS_INL_H
#undef NIBBLAS_QUANTIZE_RUNS_INL_H
#else
#define NIBBLAS_QUANTIZE_RUNS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// Collects pieces of output. Those that follow each other leave together, so that the lines which
/// they share can be streamed.
class RunWriter {
 public:
  static constexpr int64_t kMostBytes = 2048;

  explicit RunWriter(bool streams) : streams_(streams) {}
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  HWY_INLINE ~RunWriter() { write(end_ - begin_); }

  /// Where to put up to kMostBytes that are meant for `to`.
  HWY_INLINE uint8_t* room_for(uint8_t* to) {
    if (to != end_) {
      write(end_ - begin_);
      begin_ = end_ = to;
    }
    return buffer_ + (end_ - begin_);
  }

  /// Takes the first `bytes` of the room.
  HWY_INLINE void commit(int64_t bytes) {
    end_ += bytes;
    if (end_ - begin_ < kLeastBytes) return;
    const int64_t ready = whole_lines(begin_, end_ - begin_).end();
    write(ready);
    copy_exactly<kCacheLine>(buffer_ + ready, buffer_);
    begin_ += ready;
  }

 private:
  static constexpr int64_t kLeastBytes = 1024;

  HWY_NOINLINE void write(int64_t bytes) {
    if (bytes > 0)
      streams_ ? stream_bytes(buffer_, begin_, bytes) : copy_bytes(buffer_, begin_, bytes);
  }

  const bool streams_;
  uint8_t* begin_ = nullptr;
  uint8_t* end_ = nullptr;
  alignas(kCacheLine) uint8_t buffer_[kLeastBytes + kMostBytes + kCacheLine];
};

/// Rows of `bytes` each, which are a stride apart on each side.
struct RowCopy {
  const uint8_t* from;
  int64_t from_stride;
  uint8_t* to;
  int64_t to_stride;
  int64_t rows;
  int64_t bytes;
};

/// Into a buffer, with zeros up to the next row. It may write a line past the last.
inline void read_rows(const RowCopy copy) {
  for (int64_t row = 0; row < copy.rows; ++row) {
    const uint8_t* from = copy.from + row * copy.from_stride;
    uint8_t* to = copy.to + row * copy.to_stride;
    // Short rows otherwise spend most of their time waiting for memory.
    __builtin_prefetch(std::bit_cast<const void*>(reinterpret_cast<uintptr_t>(from) + 1024));
    int64_t at = 0;
    for (; at + kCacheLine <= copy.bytes; at += kCacheLine)
      copy_exactly<kCacheLine>(from + at, to + at);
    for (; at < copy.to_stride; at += kCacheLine)
      copy_padded<kCacheLine>(from + at, to + at, std::max<int64_t>(copy.bytes - at, 0));
  }
}

/// For short rows that follow each other in the output. Each overwrites what the last one spilled.
inline void join_rows(const RowCopy copy, bool streams) {
  const int64_t most = RunWriter::kMostBytes / copy.bytes;
  RunWriter writer(streams);
  for (int64_t first = 0; first < copy.rows; first += most) {
    const int64_t count = std::min(most, copy.rows - first);
    const uint8_t* from = copy.from + first * copy.from_stride;
    uint8_t* room = writer.room_for(copy.to + first * copy.bytes);
    for (int64_t row = 0; row < count; ++row, from += copy.from_stride, room += copy.bytes)
      copy.bytes <= kCacheLine ? copy_exactly<kCacheLine>(from, room)
                               : copy_bytes(from, room, copy.bytes);
    writer.commit(count * copy.bytes);
  }
}

/// Out of a buffer. It may read a line past the last row.
inline void write_rows(RowCopy copy, bool streams) {
  if (copy.to_stride == copy.bytes) {
    if (copy.from_stride == copy.bytes) {
      copy.bytes *= std::exchange(copy.rows, 1);
    } else if (copy.rows > 1 && copy.bytes <= (streams ? RunWriter::kMostBytes : kCacheLine)) {
      return join_rows(copy, streams);
    }
  }
  streams &= copy.bytes >= RunWriter::kMostBytes / 2;
  for (int64_t row = 0; row < copy.rows; ++row) {
    const uint8_t* from = copy.from + row * copy.from_stride;
    uint8_t* to = copy.to + row * copy.to_stride;
    streams ? stream_bytes(from, to, copy.bytes) : copy_bytes(from, to, copy.bytes);
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
