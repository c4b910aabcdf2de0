// Moves a tile between the caller's strided tensors and a worker's buffers, whose rows are
// Tile::pitch elements apart.
#pragma once

#include <bit>
#include <cstdint>

#include "nibblas/machine.h"
#include "nibblas/tensor.h"
#include "quantize/buffers.h"
#include "simd/unroll.h"

namespace nibblas {

/// Kernels take steps of up to this many elements along blocks, and kElementGroup across them.
/// Their last step overlaps the one before, so only runs as long as that are read where they lie.
inline constexpr int kLongestStep = 512;

/// A tile's values, as runs of an even length. A run is a row, or all of the rows if they hold
/// whole blocks and follow each other.
struct Values {
  const uint8_t* data;
  DType dtype;
  int64_t runs;
  int64_t length;
  int64_t run_bytes;  ///< From one run to the next.

  /// Where the next tile's input probably lies.
  uintptr_t next;
  int64_t next_run_bytes;
  int64_t next_element_bytes;

  // Memory is kept busy through both passes over a tile. For each kBytes that they read, the first
  // fetches from the first quarter of the next tile, and the second from the rest.
  template <int kBytes>
  [[gnu::always_inline]] void fetch_early(int64_t run, int64_t at) const {
    fetch<kBytes / 4>(run, at);
  }
  template <int kBytes>
  [[gnu::always_inline]] void fetch_late(int64_t run, int64_t at) const {
    fetch<kBytes * 3 / 4>(run, length + 3 * at);
  }
  /// For a tile that is read only once.
  template <int kBytes>
  [[gnu::always_inline]] void fetch_all(int64_t run, int64_t at) const {
    fetch<kBytes>(run, 4 * at);
  }

 private:
  template <int kBytes>
  [[gnu::always_inline]] void fetch(int64_t run, int64_t quarters) const {
    const uintptr_t start = next + run * next_run_bytes + (quarters * next_element_bytes >> 2);
    // GCC 12 finds prefetch_address to have no effect, and drops calls that it has not yet inlined.
    NIBBLAS_UNROLL
    for (int at = 0; at < kBytes; at += kCacheLine)
      __builtin_prefetch(std::bit_cast<const void*>(start + at), 0, 2);
  }
};

/// Widens the tile into `values`, and fills the rest of each row with zeros. It may use `factors`.
Values read_values(Isa isa, const TileState& state, const TensorView& dense);

/// Whether these are what read_values gives.
inline bool is_widened(const Values& values, const TileState& state) {
  return values.dtype == DType::float32 &&
         static_cast<const void*>(values.data) == state.buffers.values;
}

/// The tile where it lies, if kernels can read it there. Otherwise it is copied to `values`,
/// where zeros fill the rest of each row.
Values find_values(Isa isa, const TileState& state, const TensorView& dense);

/// Copies `values`, which here holds the dense tensor's own type, to it, whatever its strides.
void write_values(Isa isa, const TileState& state, const MutableTensorView& dense);

/// Stores `codes`, one per byte, and leaves that buffer changed. 4-bit codes are paired.
void write_codes(Isa isa, const TileState& state, const MutableTensorView& codes);

/// The same, where `codes` is already at the output's width.
void write_packed_codes(Isa isa, const TileState& state, const MutableTensorView& codes);

}  // namespace nibblas
