#include "quantize/global_scales.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <span>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/views.h"
#include "formats/dense.h"
#include "formats/scale_rules.h"
#include "nibblas/quantize.h"
#include "quantize/staging.h"
#include "quantize/transfer.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/global_scales.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/maxima-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

void raise(uint32_t& shared, uint32_t bits) {
  const std::atomic_ref maximum(shared);
  uint32_t seen = maximum.load(std::memory_order_relaxed);
  while (seen < bits && !maximum.compare_exchange_weak(seen, bits)) continue;
}

/// The largest magnitude in a contiguous run, as bits of its own type. A core reads four places at
/// once about half again as fast as one.
template <class Bits>
Bits largest_bits(const uint8_t* run, int64_t count) {
  constexpr int kStreams = 4;
  const hn::ScalableTag<Bits> d;
  const int64_t bytes = count * sizeof(Bits);
  const int64_t part = round_down(bytes / kStreams, kCacheLine);
  auto largest = hn::Zero(d);
  for (int64_t at = 0; at < part; at += kCacheLine) {
    auto of_lines = hn::Zero(d);
    NIBBLAS_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      const uint8_t* line = run + stream * part + at;
      NIBBLAS_UNROLL
      for (int i = 0; i < kCacheLine; i += sizeof largest)
        of_lines = hn::Max(of_lines, load_magnitudes(d, line + i));
    }
    largest = hn::Max(largest, of_lines);
  }
  Bits result = hn::GetLane(hn::MaxOfLanes(d, largest));
  for (int64_t at = kStreams * part; at < bytes; at += sizeof(Bits))
    result = std::max<Bits>(result, load<Bits>(run + at) & std::numeric_limits<Bits>::max());
  return result;
}

uint32_t largest_of_blocks(const TileState& state, int64_t row) {
  const int64_t count = state.tile.pitch / state.grid.block();
  return largest_bits<int32_t>(reinterpret_cast<uint8_t*>(state.buffers.largest + row * count),
                               count);
}

/// Reads rows that each have one global scale where they lie. Fails at one that is not finite.
bool raise_from_rows(const TileState& state, const TensorView& x, uint32_t* maxima) {
  const auto& [grid, tile, buffers] = state;
  if (grid.columns().dense != 1 || grid.columns().global != 0) return false;
  const bool joined = grid.rows().global == 0 && grid.rows().dense == tile.columns.size;
  const int64_t count = tile.columns.size * (joined ? tile.rows.size : 1);
  for (int64_t row = 0; row < (joined ? 1 : tile.rows.size); ++row) {
    const uint8_t* from = element_address(x, tile.dense + row * grid.rows().dense);
    const int32_t bits = x.dtype == DType::float32 ? largest_bits<int32_t>(from, count)
                                                   : largest_bits<int16_t>(from, count);
    const float largest = load_float(&bits, x.dtype, 0);
    if (!std::isfinite(largest)) return false;
    raise(maxima[tile.global + row * grid.rows().global], bits_of(largest));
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
    const float* values = buffers.values + row * tile.pitch;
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
namespace {

constexpr TileSize kMeasureTile{.elements = 65536, .width = 1024};

/// Raises each global scale's bits, atomically, to those of the largest finite magnitude that it
/// covers in this tile.
void raise_maxima(Isa isa, const TileState& state, const TensorView& x, uint32_t* maxima) {
  if (NIBBLAS_DISPATCH(isa, raise_from_rows)(state, x, maxima)) return;
  read_values(isa, state, x);
  NIBBLAS_DISPATCH(isa, raise_from_values)(state, maxima);
}

void turn_into_scale(uint32_t& maximum) { store(&maximum, nvfp4_global_scale(float_of(maximum))); }

}  // namespace

void copy_global_scales(const TensorView& given, const MutableTensorView& to,
                        const Context& context) {
  check_float(given.dtype, "global_scale");
  check_view(given, "global_scale");
  const bool single = element_count(given.shape) == 1;
  if (!single && given.shape != to.shape) {
    fail("global_scale has shape {}, but must be one value or have shape {}",
         to_string(given.shape), to_string(to.shape));
  }
  const Dims strides = single ? Dims::filled(to.rank(), 0) : given.strides;
  cast({given.data, given.dtype, to.shape, strides}, to, {}, context);

  const DefaultFloatMode float_mode;
  for (const float value : std::span(static_cast<const float*>(to.data), element_count(to.shape))) {
    const bool usable = value > 0 && value <= nvfp4_global_scale(std::numeric_limits<float>::max());
    if (!usable) {
      fail("global_scale must be above 0 and at most float32's largest value over 2688, not {}",
           value);
    }
  }
}

void measure_global_scales(const TensorView& x, const MutableTensorView& to,
                           const Context& context) {
  const Isa isa = context.resolved_isa();
  const std::span maxima(static_cast<uint32_t*>(to.data), element_count(to.shape));
  std::ranges::fill(maxima, 0);
  // There are no codes, so tiles follow the values.
  Part part(
      x, TensorView{nullptr, DType::uint8, x.shape, packed_like(x.strides, DType::uint8, x.shape)});
  part.blocks.global_scale = to;
  for_each_tile(TileGrid(part, kMeasureTile), context,
                [&](const TileState& state) { raise_maxima(isa, state, x, maxima.data()); });
  const DefaultFloatMode float_mode;
  std::ranges::for_each(maxima, turn_into_scale);
}

void measure_row_scales(Isa isa, const TileState& state, const TensorView& x, bool ordinary,
                        const MutableTensorView& to) {
  auto* maxima = static_cast<uint32_t*>(to.data);
  const auto of_row = [&](int64_t row) -> uint32_t& {
    return maxima[state.tile.global + row * state.grid.rows().global];
  };
  const int64_t rows = state.tile.rows.size;
  for (int64_t row = 0; row < rows; ++row)
    of_row(row) = ordinary ? NIBBLAS_DISPATCH(isa, largest_of_blocks)(state, row) : 0;
  if (!ordinary) raise_maxima(isa, state, x, maxima);
  for (int64_t row = 0; row < rows; ++row) turn_into_scale(of_row(row));
}

}  // namespace nibblas
#endif
