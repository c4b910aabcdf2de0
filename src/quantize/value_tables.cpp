// A table fills 16 bytes and serves 16 or 32 codes, so wider vectors would gain nothing. This file
// is compiled for the baseline instruction set alone.

#include "quantize/value_tables.h"

#include <hwy/highway.h>

#include <numeric>

#include "nibblas/quantize.h"
#include "quantize/transfer.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

constexpr int kStep = 32;

template <int kBlock, bool kStreams>
void look_up_row(const uint8_t (*tables)[2][16], const uint8_t* codes, const uint8_t* scales,
                 int64_t count, uint8_t* to) {
  const hn::Full128<uint8_t> d;
  for (const uint8_t* end = codes + count / 2; codes < end; codes += 16, scales += kStep / kBlock) {
    prefetch_address(reinterpret_cast<uintptr_t>(codes) + 2048);
    const auto pairs = hn::LoadU(d, codes);
    hn::Vec<decltype(d)> halves[] = {hn::And(pairs, hn::Set(d, 0xF)), hn::ShiftRight<4>(pairs)};
    zip(d, halves);
    NIBBLAS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto& [low, high] = tables[scales[16 * half / kBlock]];
      hn::Vec<decltype(d)> values[] = {hn::TableLookupBytes(hn::Load(d, low), halves[half]),
                                       hn::TableLookupBytes(hn::Load(d, high), halves[half])};
      zip(d, values);
      for (const auto vector : values) {
        kStreams ? hn::Stream(vector, d, to) : hn::StoreU(vector, d, to);
        to += 16;
      }
    }
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace nibblas {

bool ValueTables::serve(const TileGrid& grid, const BlockView& x, DType dtype) {
  const TileAxis& columns = grid.columns();
  return storage_bits(x.codes.dtype) == 4 && x.format != Format::hif4 &&
         storage_bits(dtype) == 16 && columns.blocked && columns.dense == 1 &&
         columns.extent % HWY_NAMESPACE::kStep == 0 && element_count(x.shape()) >= 1 << 17 &&
         (x.format != Format::nvfp4 || element_count(x.global_scale.shape) == 1);
}

ValueTables::ValueTables(const BlockView& x, DType dtype, Isa isa) {
  static constexpr uint8_t kEveryCode[] = {0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE};
  uint8_t every_scale[256];
  std::iota(every_scale, every_scale + 256, 0);
  BlockView all({x.format, {256, 16}}, kEveryCode, every_scale, x.global_scale.data);
  all.codes.strides[0] = 0;
  uint16_t values[256][16];
  dequantize(all, {values, dtype, all.shape()}, {.threads = 1, .isa = isa});
  for (int scale = 0; scale < 256; ++scale) {
    for (int code = 0; code < 16; ++code) {
      bytes_[scale][0][code] = values[scale][code] & 0xFF;
      bytes_[scale][1][code] = values[scale][code] >> 8;
    }
  }
}

void ValueTables::decode(const TileState& state, const BlockView& x,
                         const MutableTensorView& out) const {
  using HWY_NAMESPACE::look_up_row;
  const auto& [grid, tile, buffers] = state;
  const auto* HWY_RESTRICT stored = static_cast<const uint8_t*>(x.scales);
  uint8_t* HWY_RESTRICT scales = buffers.codes;
  grid.for_each_scale(tile, [=](int64_t i, int64_t offset) { scales[i] = stored[offset]; });
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    uint8_t* to = element_address(out, tile.dense + row * grid.rows().dense);
    const bool streams = grid.streams() && reinterpret_cast<uintptr_t>(to) % 16 == 0;
    const auto look_up = grid.block() == 16
                             ? (streams ? look_up_row<16, true> : look_up_row<16, false>)
                             : (streams ? look_up_row<32, true> : look_up_row<32, false>);
    look_up(bytes_, element_address(x.codes, tile.codes + row * grid.rows().codes),
            scales + row * tile.pitch / grid.block(), tile.columns.size, to);
  }
}

}  // namespace nibblas
