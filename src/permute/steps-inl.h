// The inner loops of a buffered transpose (slot_pool.h). One step transposes a few slots of one
// tile, writes as many bytes of the strip before, and fills those same slots from the next tile.

#if defined(NIBBLAS_PERMUTE_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_STEPS_INL_H
#undef NIBBLAS_PERMUTE_STEPS_INL_H
#else
#define NIBBLAS_PERMUTE_STEPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "permute/blocks-inl.h"
#include "permute/slot_pool.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

template <int kBits>
struct Steps {
  static constexpr int kWidth = slot_width(kBits);
  static constexpr int kSlotBytes = kSweepRows * kWidth;
  static constexpr int kSlotsPerRead = kCacheLine / kWidth;
  /// What one step transposes.
  static constexpr int kRows = step_rows(kBits);
  static constexpr int kSlots = kRows / kSweepRows;
  /// A slot of nibbles holds two planes of bytes, the even columns and the odd ones.
  static constexpr int kPlanes = kBits == 4 ? 2 : 1;
  static constexpr int kPlaneRows = kSweepRows / kPlanes;
  static constexpr int kLaneBits = kBits * kPlanes;
  static constexpr int kHeight = TallBlock<kLaneBits>::kHeight;
  /// The 16-byte blocks in a slot's row, and in all its planes.
  static constexpr int kBlocks = kWidth / 16;
  static constexpr int kParts = kBlocks * kPlanes;

  struct Block {
    const uint8_t* const* slots;
    int first_row;
    int byte;
    uint8_t* to;
    int64_t pitch;

    HWY_INLINE const uint8_t* address(int i) const {
      return slots[(first_row + i) / kPlaneRows] + (first_row + i) % kPlaneRows * kWidth + byte;
    }
    HWY_INLINE BlockVector row(int i) const {
      return load_rows(BlockTag(), address(i), address(i + kHeight - kTileRows<kLaneBits>));
    }
    HWY_INLINE void put(int j, BlockVector column) const {
      hn::StoreU(column, BlockTag(), to + j * pitch);
    }
  };

  /// Transposes 16 bytes of each row of the slots, which start at `byte`.
  static HWY_INLINE void transpose(const uint8_t* const* slots, int byte, uint8_t* to,
                                   int64_t pitch) {
    NIBBLAS_UNROLL
    for (int row = 0; row < kRows / kPlanes; row += kHeight) {
      transpose_blocks<kLaneBits>(BlockTag(),
                                  Block{slots, row, byte, to + row * kLaneBits / 8, pitch});
    }
  }

  /// Copies four rows of a slot, from row `first`.
  static HWY_INLINE void fill_half(const uint8_t* from, const int64_t* rows, int first,
                                   uint8_t* slot) {
    const BlockTag d;
    constexpr int kRowsPerVector = std::max(kBlockBytes / kWidth, 1);
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; i += kRowsPerVector * kPlanes) {
      uint8_t* to = slot + (first + i) / kPlanes * kWidth;
      if constexpr (kWidth >= kBlockBytes && kPlanes == 1) {
        copy_exactly<kWidth>(from + rows[i], to);
      } else {
        constexpr int kSecond = (kRowsPerVector - 1) * kPlanes;
        BlockVector even = load_rows(d, from + rows[i], from + rows[i + kSecond]);
        if constexpr (kPlanes == 2) {
          BlockVector odd = load_rows(d, from + rows[i + 1], from + rows[i + 1 + kSecond]);
          transpose_nibbles(d, even, odd);
          hn::Store(odd, d, to + kSlotBytes / 2);
        }
        hn::Store(even, d, to);
      }
    }
  }

  /// Prefetches some rows of a coming read. Spread out, they are 5% faster than in one burst.
  static HWY_INLINE void prefetch_input(const Read* read, int first, int count) {
    const Read ahead = read[kInputLead];
    NIBBLAS_UNROLL
    for (int i = first; i < first + count; ++i)
      __builtin_prefetch(ahead.from + ahead.rows[i] + kCacheLine - 1);
  }

  /// Carries out one read. The first of a group may need one more line of each row.
  static HWY_INLINE void fill(Progress& at) {
    const Read* read = at.read++;
    const Read ahead = read[kInputLead];
    if (ahead.rows != read[kInputLead - 1].rows) prefetch_rows(ahead.from, ahead.rows);
    const uint8_t* from = read->from;
    NIBBLAS_UNROLL
    for (int first = 0; first < kSweepRows; first += 4) {
      prefetch_input(read, 4 + first / 2, 2);
      const int64_t* offsets = read->rows + first;
      const int64_t rows[] = {offsets[0], offsets[1], offsets[2], offsets[3]};
      NIBBLAS_UNROLL
      for (int j = 0; j < kSlotsPerRead; ++j)
        fill_half(from + j * kWidth, rows, first, at.slots + at.order[j]);
    }
  }

  /// Prefetches one of kParts shares of the slots that a coming step transposes.
  static HWY_INLINE void prefetch_slots(const Progress& at, int part) {
    constexpr int kShare = kSlots * kSlotBytes / kParts;
    NIBBLAS_UNROLL
    for (int byte = part * kShare; byte < (part + 1) * kShare; byte += kCacheLine) {
      __builtin_prefetch(at.slots + at.order[kSlotLead * kSlots + byte / kSlotBytes] +
                         byte % kSlotBytes);
    }
  }

  /// Goes from the last rows up, so that what they spill into the next column is overwritten. It
  /// works on copies of its state, which stay in registers.
  static void exchange_strip(Progress& progress, LineQueue& queue, int64_t rows, uint8_t* to,
                             int64_t pitch) {
    Progress at = progress;
    LineQueue lines = queue;
    for (uint8_t* block = to + rows * kBits / 8; block != to;) {
      block -= kRows * kBits / 8;
      const uint8_t* slots[kSlots];
      NIBBLAS_UNROLL
      for (int i = 0; i < kSlots; ++i) slots[kSlots - 1 - i] = at.slots + at.order[i];
      NIBBLAS_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane) {
        NIBBLAS_UNROLL
        for (int i = 0; i < kBlocks; ++i) {
          prefetch_input(at.read + plane, i * 4 / kBlocks, 4 / kBlocks);
          transpose(slots, i * 16 + plane * kSlotBytes / 2,
                    block + (i * kTileRows<kBits> + plane) * pitch, kPlanes * pitch);
          prefetch_slots(at, plane * kBlocks + i);
        }
        lines.write(kDoseBytes);
      }
#pragma GCC unroll 1
      for (int i = 0; i < kPlanes; ++i, at.order += kSlotsPerRead) {
        if (at.read != at.reads_end) fill(at);
      }
    }
    progress = at;
    queue = lines;
  }

  /// For the reads that are left when there is no more to transpose.
  static void fill_the_rest(Progress at, LineQueue& lines) {
    for (; at.read != at.reads_end; at.order += kSlotsPerRead) {
      prefetch_input(at.read, 0, 4);
      fill(at);
      lines.write(kDoseBytes);
    }
  }
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
