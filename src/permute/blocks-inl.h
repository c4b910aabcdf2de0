// Transposes a strip (strip-inl.h) in blocks that fit the registers.
//
// A ragged edge is met by a block that overlaps the one before it. A strip narrower than a block
// reads on past its rows, but not past the input. Columns shorter than 16 bytes are written as 16
// bytes each, in order, so they must be staged.

#if defined(NIBBLAS_PERMUTE_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_BLOCKS_INL_H
#undef NIBBLAS_PERMUTE_BLOCKS_INL_H
#else
#define NIBBLAS_PERMUTE_BLOCKS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "permute/strip-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

using BlockTag = hn::CappedTag<uint8_t, 32>;
using BlockVector = hn::Vec<BlockTag>;
inline constexpr int kBlockBytes = kVectorBytes<BlockTag>;

/// 16 bytes of one row, and of another if a vector has room.
template <class D>
HWY_INLINE hn::Vec<D> load_rows(D d, const uint8_t* first, const uint8_t* second) {
  return load_blocks(d, first, second - first);
}

/// 16 bytes wide and a vector tall: it needs half the stores of a wide block.
template <int kBits>
struct TallBlock {
  static constexpr int kWidth = 16;
  static constexpr int kHeight = kBlockBytes * 8 / kBits;
  const uint8_t* from;
  const int64_t* rows;
  uint8_t* to;
  const int64_t* offsets;
  int64_t columns;

  HWY_INLINE BlockVector row(int i) const {
    return load_rows(BlockTag(), from + rows[i], from + rows[i + kHeight - kTileRows<kBits>]);
  }
  HWY_INLINE void put(int j, BlockVector column) const {
    if (j < columns) hn::StoreU(column, BlockTag(), to + offsets[j]);
  }
  HWY_INLINE void finish() const {}
};

/// A vector wide and 16 bytes tall, for short columns, which it stores in order.
template <int kBits>
struct WideBlock {
  static constexpr int kWidth = kBlockBytes;
  static constexpr int kHeight = kTileRows<kBits>;
  const uint8_t* from;
  const int64_t* rows;
  uint8_t* to;
  const int64_t* offsets;
  int64_t columns;
  BlockVector transposed[kHeight] = {};

  HWY_INLINE BlockVector row(int i) const { return hn::LoadU(BlockTag(), from + rows[i]); }
  HWY_INLINE void put(int j, BlockVector column) { transposed[j] = column; }
  HWY_INLINE void finish() const {
    NIBBLAS_UNROLL
    for (int j = 0; j < kHeight; ++j) {
      if (j == columns) return;
      store_blocks(transposed[j], BlockTag(), to + offsets[j], 0, 1);
    }
    if constexpr (kWidth > 16) store_upper_halves(BlockTag());
  }

  template <class D>
  HWY_INLINE void store_upper_halves(D) const {
    const hn::Half<D> half;
    NIBBLAS_UNROLL
    for (int j = 0; j < kHeight; ++j) {
      if (kHeight + j == columns) return;
      hn::StoreU(hn::UpperHalf(half, transposed[j]), half, to + offsets[kHeight + j]);
    }
  }
};

/// Holds copies of the rows from which a block would read past the input.
class LastRows {
 public:
  struct Rows {
    const uint8_t* from;
    const int64_t* offsets;
  };

  /// Returns the rows themselves if they are far enough from `end`.
  HWY_NOINLINE Rows safe_rows(Rows rows, int height, int64_t width, const uint8_t* end) {
    if (end - (rows.from + *std::max_element(rows.offsets, rows.offsets + height)) >= width) {
      return rows;
    }
    for (int i = 0; i < height; ++i) {
      const uint8_t* row = rows.from + rows.offsets[i];
      offsets_[i] = int64_t{i} * kBlockBytes;
      copy_short(row, bytes_ + offsets_[i], std::min(end - row, width));
    }
    return {bytes_, offsets_};
  }

 private:
  uint8_t bytes_[kTallestBlock * kBlockBytes];
  int64_t offsets_[kTallestBlock];
};

template <int kBits, class Block>
void transpose_strip(const Strip& arguments, const MovePlan&) {
  const Strip strip = arguments;  // which the stores cannot alias
  const int64_t bytes = (strip.columns * kBits + 7) >> 3;
  const int64_t last_row = std::max<int64_t>(strip.rows - Block::kHeight, 0);
  const int64_t last_byte = std::max<int64_t>(bytes - Block::kWidth, 0);
  const int64_t block_row_bytes = std::min<int64_t>(strip.rows, Block::kHeight) * bytes;
  LastRows last_rows;
  int64_t staged = 0;
  for (int64_t tile = 0; tile < strip.batch.extent; ++tile) {
    const uint8_t* first = strip.from + tile * strip.batch.from;
    const bool nears_end = strip.input_end - (first + strip.highest_row) < Block::kWidth;
    for (int64_t next_row = 0; next_row < strip.rows; next_row += Block::kHeight) {
      const int64_t row = std::min(next_row, last_row);
      LastRows::Rows rows{first, strip.row_offsets + row};
      if (HWY_UNLIKELY(nears_end)) {
        rows = last_rows.safe_rows(rows, Block::kHeight, Block::kWidth, strip.input_end);
      }
      uint8_t* to = strip.to + tile * strip.batch.to + (row * kBits >> 3);
      for (int64_t next_byte = 0; next_byte < bytes; next_byte += Block::kWidth) {
        const int64_t byte = std::min(next_byte, last_byte);
        const int64_t column = static_cast<uint64_t>(byte) * 8 / kBits;
        Block block{rows.from + byte, rows.offsets, to, strip.column_offsets + column,
                    strip.columns - column};
        transpose_blocks<kBits>(BlockTag(), block);
        block.finish();
      }
      keep_pace(strip.traffic, block_row_bytes, staged);
    }
  }
}

template <int kBits>
StripKernel transposer(bool is_tall) {
  if constexpr (kBlockBytes > 16) {
    if (is_tall) return transpose_strip<kBits, TallBlock<kBits>>;
  }
  return transpose_strip<kBits, WideBlock<kBits>>;
}

inline StripKernel transposer(const MovePlan& plan, int64_t rows) {
  const bool is_tall = plan.bytes_of(rows) >= kBlockBytes;
  switch (plan.lane_bits()) {
    case 4: return transposer<4>(is_tall);
    case 8: return transposer<8>(is_tall);
    case 16: return transposer<16>(is_tall);
    case 32: return transposer<32>(is_tall);
    default: return transposer<64>(is_tall);
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
