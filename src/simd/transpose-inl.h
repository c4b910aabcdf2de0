// Transposes in registers.
//
// Shuffles are cheap only inside a vector's 16-byte blocks, so a wide vector is treated as several
// tiles side by side: its blocks are loaded from or stored to different rows, which costs no
// shuffle, and zip() does the rest inside each block.

#if defined(NIBBLAS_SIMD_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_SIMD_TRANSPOSE_INL_H
#undef NIBBLAS_SIMD_TRANSPOSE_INL_H
#else
#define NIBBLAS_SIMD_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "simd/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr int kVectorBytes = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);

/// A vector whose block i is the 16 bytes at `from + i * stride`.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* from, int64_t stride) {
  if constexpr (kVectorBytes<D> == 16) {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
  } else {
    const hn::Half<D> half;
    const uint8_t* upper = from + kVectorBytes<D> / 32 * stride;
    return hn::Combine(d, load_blocks(half, upper, stride), load_blocks(half, from, stride));
  }
}

/// Stores block i of `v` at `to + i * stride`, for i below `count`.
template <class D>
HWY_INLINE void store_blocks(hn::Vec<D> v, D d, uint8_t* to, int64_t stride,
                             int64_t count = kVectorBytes<D> / 16) {
  if constexpr (kVectorBytes<D> == 16) {
    const hn::Repartition<uint8_t, decltype(d)> d8;
    if (count > 0) hn::StoreU(hn::BitCast(d8, v), d8, to);
  } else {
    constexpr int kHalf = kVectorBytes<D> / 32;
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, v), half, to, stride, count);
    if (count > kHalf) {
      store_blocks(hn::UpperHalf(half, v), half, to + kHalf * stride, stride, count - kHalf);
    }
  }
}

/// Interleaves the lanes of kRows vectors within each block: afterwards the blocks of v[0], v[1],
/// ... read lane 0 of every input, then lane 1, and so on. If a block has kRows lanes, that is a
/// transpose.
template <int kRows, class D>
HWY_INLINE void zip(D d, hn::Vec<D> (&v)[kRows]) {
  NIBBLAS_UNROLL
  for (int round = 1; round < kRows; round *= 2) {
    hn::Vec<D> next[kRows];
    NIBBLAS_UNROLL
    for (int i = 0; i < kRows / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, v[i], v[i + kRows / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kRows / 2]);
    }
    NIBBLAS_UNROLL
    for (int i = 0; i < kRows; ++i) v[i] = next[i];
  }
}

/// Transposes the 2 x 2 nibbles of each pair of bytes: `first` gets both low nibbles and `second`
/// both high ones. That turns a 4-bit transpose into two byte transposes.
template <class D>
HWY_INLINE void transpose_nibbles(D d, hn::Vec<D>& first, hn::Vec<D>& second) {
  const hn::Repartition<uint16_t, D> d16;
  const auto a = hn::BitCast(d16, first);
  const auto b = hn::BitCast(d16, second);
  const auto change = hn::And(hn::Xor(hn::ShiftRight<4>(a), b), hn::Set(d16, 0x0F0F));
  first = hn::BitCast(d, hn::Xor(a, hn::ShiftLeft<4>(change)));
  second = hn::BitCast(d, hn::Xor(b, change));
}

/// The rows of a tile of kBits-bit elements: as many as fill a block once transposed.
template <int kBits>
inline constexpr int kTileRows = 128 / kBits;

/// Transposes each block of the vectors `tile.row(i)`, and gives them to `tile.put(j, column)`.
template <int kBits, class D, class Tile>
HWY_INLINE void transpose_blocks(D d, Tile&& tile) {
  // 4-bit elements make two planes of bytes: the even columns and the odd ones.
  constexpr int kPlanes = kBits == 4 ? 2 : 1;
  constexpr int kLanes = kTileRows<kBits> / kPlanes;
  const hn::Repartition<hwy::UnsignedFromSize<16 / kLanes>, D> lanes;
  hn::Vec<decltype(lanes)> v[kPlanes][kLanes];
  NIBBLAS_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    v[0][i] = hn::BitCast(lanes, tile.row(kPlanes * i));
    if constexpr (kPlanes == 2) {
      v[1][i] = tile.row(2 * i + 1);
      transpose_nibbles(d, v[0][i], v[1][i]);
    }
  }
  NIBBLAS_UNROLL
  for (int plane = 0; plane < kPlanes; ++plane) {
    zip(lanes, v[plane]);
    NIBBLAS_UNROLL
    for (int i = 0; i < kLanes; ++i) tile.put(kPlanes * i + plane, hn::BitCast(d, v[plane][i]));
  }
}

/// Transposes a tile that is one vector of bytes wide. Row i is at `from + rows[i]`, and column j
/// becomes the 16 bytes at `to + j * pitch`.
template <int kBits, class D>
HWY_INLINE void transpose_tile(D d, const uint8_t* from, const int64_t* rows, uint8_t* to,
                               int64_t pitch) {
  struct PitchedTile {
    const uint8_t* from;
    const int64_t* rows;
    uint8_t* to;
    int64_t pitch;

    HWY_INLINE hn::Vec<D> row(int i) const { return hn::LoadU(D(), from + rows[i]); }
    HWY_INLINE void put(int j, hn::Vec<D> column) const {
      store_blocks(column, D(), to + j * pitch, kTileRows<kBits> * pitch);
    }
  };
  transpose_blocks<kBits>(d, PitchedTile{from, rows, to, pitch});
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
