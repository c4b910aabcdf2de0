#include "quantize/transfer.h"

#include <algorithm>

#include "formats/dense.h"
#include "permute/move.h"
#include "simd/dispatch.h"
#include "simd/unroll.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/transfer.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/runs-inl.h"
#include "simd/dense-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

template <DType kDType>
void widen_rows(const uint8_t* from, int64_t stride, int64_t rows, int64_t columns, float* to,
                int64_t pitch) {
  const hn::ScalableTag<float> d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kBytes = kFloatBytes<kDType>;
  for (int64_t row = 0; row < rows; ++row, to += pitch) {
    const uint8_t* line = from + row * stride * kBytes;
    int64_t column = 0;
    for (; column + 4 * kLanes <= columns; column += 4 * kLanes) {
      NIBBLAS_UNROLL
      for (int64_t i = column; i < column + 4 * kLanes; i += kLanes)
        hn::Store(load_floats<kDType>(d, line + i * kBytes), d, to + i);
    }
    for (; column + kLanes <= columns; column += kLanes)
      hn::Store(load_floats<kDType>(d, line + column * kBytes), d, to + column);
    for (; column < pitch; column += kLanes) {
      uint8_t edge[kLanes * kBytes];
      copy_padded<sizeof edge>(line + column * kBytes, edge,
                               std::max<int64_t>(columns - column, 0) * kBytes);
      hn::Store(load_floats<kDType>(d, edge), d, to + column);
    }
  }
}

void widen_tile(DType dtype, const uint8_t* from, int64_t stride, const Tile& tile, float* to,
                int64_t pitch) {
  with_float_dtype(dtype, [&](auto type) HWY_ATTR {
    widen_rows<type.value>(from, stride, tile.rows.size, tile.columns.size, to, pitch);
  });
}

void pad_tile(const uint8_t* from, int64_t stride, const Tile& tile, int64_t size, uint8_t* to) {
  read_rows({from, stride * size, to, tile.pitch * size, tile.rows.size, tile.columns.size * size});
}

void write_tile(const TileState& state, int64_t size, uint8_t* to) {
  const auto& [grid, tile, buffers] = state;
  write_rows({reinterpret_cast<const uint8_t*>(buffers.values), tile.pitch * size, to,
              grid.rows().dense * size, tile.rows.size, tile.columns.size * size},
             grid.streams());
}

/// In place: `count` codes become half as many bytes.
void pair_nibbles(uint8_t* codes, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  const hn::ScalableTag<uint16_t> d16;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto paired = [&](int64_t at) HWY_ATTR {
    const auto two = hn::BitCast(d16, hn::And(hn::Load(d, codes + at), hn::Set(d, 0xF)));
    return hn::BitCast(d, hn::Or(two, hn::ShiftRight<4>(two)));
  };
  for (int64_t at = 0; at < count; at += 2 * kLanes) {
    hn::Store(hn::ConcatEven(d, paired(at + kLanes), paired(at)), d, codes + at / 2);
  }
}

void write_packed_codes(const TileGrid& grid, const Tile& tile, uint8_t* buffer,
                        const MutableTensorView& codes) {
  const int bits = storage_bits(codes.dtype);
  const int64_t bytes = ceil_div(tile.columns.size * bits, 8);
  const int64_t pitch = tile.pitch * bits / 8;
  const int64_t stride = grid.rows().codes * bits / 8;
  uint8_t* to = element_address(codes, tile.codes);
  const bool ends_mid_byte = tile.columns.size * bits % 8 != 0;
  for (int64_t row = 0; ends_mid_byte && row < tile.rows.size; ++row)
    buffer[row * pitch + bytes - 1] &= 0xF;
  write_rows({buffer, pitch, to, stride, tile.rows.size, bytes}, grid.streams());
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {
namespace {

void copy_strided(Isa isa, const TensorView& from, const MutableTensorView& to) {
  copy_view(from, to, {.threads = 1, .isa = isa});
}

template <class Void>
BasicTensorView<Void> tile_of(const BasicTensorView<Void>& dense, const TileGrid& grid,
                              const Tile& tile) {
  return {element_address(dense, tile.dense),
          dense.dtype,
          {tile.rows.size, tile.columns.size},
          {grid.rows().dense, grid.columns().dense}};
}

/// The tile's rows at `data`, which are `stride` elements of `dtype` apart.
Values as_runs(const TileState& state, const TensorView& dense, const void* data, DType dtype,
               int64_t stride) {
  const auto& [grid, tile, buffers] = state;
  const bool joined = !grid.rows().blocked && stride == tile.pitch;
  const bool wraps = tile.columns.end() == grid.columns().extent;
  const int64_t step =
      wraps ? tile.rows.size * grid.rows().dense - tile.columns.begin : tile.columns.size;
  const int64_t bytes = storage_bits(dense.dtype) / 8;
  const uintptr_t next = grid.upcoming() != nullptr
                             ? reinterpret_cast<uintptr_t>(grid.upcoming())
                             : reinterpret_cast<uintptr_t>(dense.data) + step * bytes;
  return {.data = static_cast<const uint8_t*>(data),
          .dtype = dtype,
          .runs = joined ? 1 : tile.rows.size,
          .length = tile.pitch * (joined ? tile.rows.size : 1),
          .run_bytes = stride * storage_bits(dtype) / 8,
          .next = next + tile.dense * bytes,
          .next_run_bytes = grid.upcoming_stride(grid.rows().dense) * bytes,
          .next_element_bytes = bytes};
}

}  // namespace

Values read_values(Isa isa, const TileState& state, const TensorView& dense) {
  const auto& [grid, tile, buffers] = state;
  const uint8_t* from = element_address(dense, tile.dense);
  int64_t stride = grid.rows().dense;
  if (grid.columns().dense != 1 && tile.columns.size > 1) {
    const TensorView part = tile_of(dense, grid, tile);
    copy_strided(isa, part, {buffers.factors, dense.dtype, part.shape, {tile.pitch, 1}});
    from = reinterpret_cast<const uint8_t*>(buffers.factors);
    stride = tile.pitch;
  }
  NIBBLAS_DISPATCH(isa, widen_tile)(dense.dtype, from, stride, tile, buffers.values, tile.pitch);
  return as_runs(state, dense, buffers.values, DType::float32, tile.pitch);
}

Values find_values(Isa isa, const TileState& state, const TensorView& dense) {
  const auto& [grid, tile, buffers] = state;
  Values in_place =
      as_runs(state, dense, element_address(dense, tile.dense), dense.dtype, grid.rows().dense);
  const bool down = grid.rows().blocked;
  if (down) in_place.length = tile.columns.size;
  const bool readable = grid.columns().dense == 1 &&
                        (down ? in_place.length % 2 == 0 : tile.columns.size == tile.pitch) &&
                        in_place.length >= (down ? kElementGroup : kLongestStep);
  if (readable) return in_place;
  if (grid.columns().dense != 1) return read_values(isa, state, dense);
  NIBBLAS_DISPATCH(isa, pad_tile)(in_place.data, grid.rows().dense, tile,
                                  storage_bits(dense.dtype) / 8,
                                  reinterpret_cast<uint8_t*>(buffers.values));
  return as_runs(state, dense, buffers.values, dense.dtype, tile.pitch);
}

void write_values(Isa isa, const TileState& state, const MutableTensorView& dense) {
  const auto& [grid, tile, buffers] = state;
  if (grid.columns().dense == 1) {
    return NIBBLAS_DISPATCH(isa, write_tile)(state, storage_bits(dense.dtype) / 8,
                                             element_address(dense, tile.dense));
  }
  const MutableTensorView part = tile_of(dense, grid, tile);
  copy_strided(isa, {buffers.values, dense.dtype, part.shape, {tile.pitch, 1}}, part);
}

void write_codes(Isa isa, const TileState& state, const MutableTensorView& codes) {
  if (storage_bits(codes.dtype) == 4)
    NIBBLAS_DISPATCH(isa, pair_nibbles)(state.buffers.codes,
                                        state.tile.rows.size * state.tile.pitch);
  write_packed_codes(isa, state, codes);
}

void write_packed_codes(Isa isa, const TileState& state, const MutableTensorView& codes) {
  NIBBLAS_DISPATCH(isa, write_packed_codes)(state.grid, state.tile, state.buffers.codes, codes);
}

}  // namespace nibblas
#endif
