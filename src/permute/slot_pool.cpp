#include "permute/slot_pool.h"

#include <utility>

namespace nibblas {
namespace {

/// How far the lists go past their ends, for the prefetches. A step may make two reads.
constexpr int kReadsAhead = kInputLead + 2;
constexpr int kSlotsAhead = kSlotLead * kTallestBlock / kSweepRows;

/// Slots are often taken at a stride of whole pages, which would crowd them into a few cache sets.
constexpr int64_t skewed(int64_t offset) { return offset + offset / 4096 * kCacheLine; }

}  // namespace

SlotPool::SlotPool(const MovePlan& plan, void* memory)
    : plan_(plan), width_(slot_width(plan.lane_bits())), step_rows_(step_rows(plan.lane_bits())) {
  const int64_t reads = ceil_div(plan.bytes_of(plan.across.longest()), kCacheLine) *
                        round_up(most_rows(plan), step_rows_) / kSweepRows;
  count_ = reads * kCacheLine / width_;
  Arena arena(memory);
  slots_ = arena.take<uint8_t>(skewed(reads * kSweepRows * kCacheLine));
  reads_ = arena.take<Read>(reads + kReadsAhead);
  order_ = arena.take<uint32_t>(count_ + kSlotsAhead);
  next_order_ = arena.take<uint32_t>(count_ + kSlotsAhead);
  bytes_ = arena.used();
  for (int64_t i = 0; memory != nullptr && i < count_ + kSlotsAhead; ++i) {
    order_[i] = next_order_[i] = i < count_ ? skewed(i * kSweepRows * width_) : 0;
  }
}

Read* SlotPool::list_reads(const MoveTile& tile, Read* read, const Read* limit) const {
  const int64_t bytes = plan_.bytes_of(tile.columns.size);
  const uint8_t* from = tile.from;
  const int64_t* rows = tile.row_offsets.data();
  for (const int64_t* end = rows + padded_rows(tile); rows != end; rows += kSweepRows) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine) {
      if (read == limit) return read;
      *read++ = {from + std::min(byte, bytes - kCacheLine), rows};
    }
  }
  return read;
}

Progress SlotPool::start(const MoveTile& tile, const MoveTile& next) {
  Read* end = list_reads(tile, reads_, nullptr);
  for (Read* read = end; read != end + kReadsAhead;) {
    read = list_reads(next, read, end + kReadsAhead);
  }
  return {slots_, order_, reads_, end};
}

void SlotPool::finish(const MoveTile& tile) {
  const int64_t bytes = plan_.bytes_of(tile.columns.size);
  const int64_t groups = padded_rows(tile) / kSweepRows;
  const int64_t strips = round_up(bytes, kCacheLine) / width_;
  uint32_t* next = next_order_;
  const auto list_strips = [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      for (int64_t group = groups - 1; group >= 0; --group)
        *next++ = order_[group * strips + strip];
    }
  };
  // An overlapping read starts with strips that only repeat columns. They go last.
  const int64_t whole = round_down(bytes, kCacheLine) / width_;
  const int64_t repeats = strips - ceil_div(bytes, width_);
  list_strips(0, whole);
  list_strips(whole + repeats, strips);
  list_strips(whole, whole + repeats);
  std::copy(order_ + groups * strips, order_ + count_, next);
  std::swap(order_, next_order_);
}

int64_t buffer_bytes(const MovePlan& plan) { return SlotPool(plan, nullptr).bytes(); }

}  // namespace nibblas
