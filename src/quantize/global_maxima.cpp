// Magnitudes are compared as integers. The compiler vectorizes these loops for each instruction
// set.

#include "quantize/global_maxima.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "formats/dense.h"
#include "formats/scale_rules.h"
#include "quantize/transfer.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/global_maxima.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

void raise(uint32_t& shared, uint32_t bits) {
  const std::atomic_ref maximum(shared);
  uint32_t seen = maximum.load(std::memory_order_relaxed);
  while (seen < bits && !maximum.compare_exchange_weak(seen, bits)) continue;
}

/// The largest magnitude in a contiguous row, as bits of the row's own type.
template <class Bits>
Bits largest_bits(const uint8_t* row, int64_t count) {
  constexpr int64_t kPiece = 512 / sizeof(Bits);
  Bits largest = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    for (int at = 0; at < 512; at += kCacheLine)
      prefetch_address(reinterpret_cast<uintptr_t>(row) + first * sizeof(Bits) + 4096 + at);
    for (int64_t i = first; i < std::min(first + kPiece, count); ++i) {
      largest = std::max<Bits>(
          largest, load<Bits>(row + i * sizeof(Bits)) & std::numeric_limits<Bits>::max());
    }
  }
  return largest;
}

/// Reads rows that each have one global scale where they lie. Fails at one that is not finite.
bool raise_from_rows(const TileState& state, const TensorView& x, uint32_t* maxima) {
  const TileGrid& grid = state.grid;
  if (grid.columns().dense != 1 || grid.columns().global != 0) return false;
  for (int64_t row = 0; row < state.tile.rows.size; ++row) {
    const uint8_t* from = element_address(x, state.tile.dense + row * grid.rows().dense);
    const int64_t count = state.tile.columns.size;
    const int32_t bits = x.dtype == DType::float32 ? largest_bits<int32_t>(from, count)
                                                   : largest_bits<int16_t>(from, count);
    const float largest = load_float(&bits, x.dtype, 0);
    if (!std::isfinite(largest)) return false;
    raise(maxima[state.tile.global + row * grid.rows().global], bits_of(largest));
  }
  return true;
}

void raise_from_values(const TileState& state, uint32_t* maxima) {
  const auto& [grid, tile, buffers] = state;
  const int64_t count = tile.columns.size;
  const bool per_column = grid.columns().global != 0;
  uint32_t* HWY_RESTRICT largest = reinterpret_cast<uint32_t*>(buffers.factors);
  std::fill_n(largest, count, 0);
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const float* values = buffers.values + row * grid.pitch();
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t bits = bits_of(values[i]) & kFloat32Magnitude;
      largest[i] = std::max(largest[i], select(bits < kFloat32Infinity, bits, 0));
    }
    if (grid.rows().global == 0 && row + 1 < tile.rows.size) continue;
    uint32_t* first = maxima + tile.global + row * grid.rows().global;
    for (int64_t i = 0; per_column && i < count; ++i)
      raise(first[i * grid.columns().global], largest[i]);
    if (!per_column) raise(*first, *std::max_element(largest, largest + count));
    std::fill_n(largest, count, 0);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void raise_global_maxima(Isa isa, const TileState& state, const TensorView& x, uint32_t* maxima) {
  if (NIBBLAS_DISPATCH(isa, raise_from_rows)(state, x, maxima)) return;
  read_values(isa, state, x);
  NIBBLAS_DISPATCH(isa, raise_from_values)(state, maxima);
}

}  // namespace nibblas
#endif
