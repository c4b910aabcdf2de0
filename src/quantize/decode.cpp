// Each row of a tile takes two steps. Its codes become bfloat16 in a buffer, which holds every
// code's value exactly and takes half the work of float32. Then those are widened, scaled and
// rounded straight into the output.

#include "quantize/decode.h"

#include <algorithm>
#include <cstring>

#include "formats/code_table.h"
#include "formats/dense.h"
#include "quantize/transfer.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/decode.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/factors-inl.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using V = hn::Vec<Floats>;
constexpr Floats d;
constexpr Halves d16;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kStep = 2 * kLanes;

/// Calls decode(address) for each kBytes of codes, and stores the vector that it returns.
template <int kBytes, class Decode>
HWY_INLINE void decode_vectors(const uint8_t* codes, int64_t bytes, uint16_t* to, Decode decode) {
  int64_t at = 0;
  for (; at + kBytes <= bytes; at += kBytes, to += kStep) hn::StoreU(decode(codes + at), d16, to);
  if (at == bytes) return;
  uint8_t edge[kBytes] = {};
  std::memcpy(edge, codes + at, bytes - at);
  hn::StoreU(decode(edge), d16, to);
}

HWY_INLINE void codes_to_bfloat16(DType dtype, int bits, const CodeTable& table,
                                  const uint8_t* codes, int64_t count, uint16_t* to) {
  const SmallCodeTable small(table.low, table.high);
  const hn::Rebind<uint8_t, Floats> byte_per_float;
  if (bits == 4) {
    decode_vectors<kLanes>(codes, ceil_div(count, 2), to, [&](const uint8_t* from) HWY_ATTR {
      const auto pairs = hn::PromoteTo(Ints(), hn::LoadU(byte_per_float, from));
      const auto apart =
          hn::And(hn::Or(pairs, hn::ShiftLeft<12>(pairs)), hn::Set(Ints(), 0x000F000F));
      return small(hn::BitCast(d16, apart));
    });
  } else if (table.minifloat != nullptr) {
    const Minifloat type = *table.minifloat;
    decode_vectors<kStep>(codes, count, to, [&](const uint8_t* from) HWY_ATTR {
      return decode_to_bfloat16(type, small,
                                hn::PromoteTo(d16, hn::LoadU(hn::Rebind<uint8_t, Halves>(), from)));
    });
  } else if (dtype == DType::int8) {
    decode_vectors<kStep>(codes, count, to, [&](const uint8_t* from) HWY_ATTR {
      const auto pairs =
          hn::BitCast(Ints(), hn::PromoteTo(d16, hn::LoadU(hn::Rebind<uint8_t, Halves>(), from)));
      const auto value = [](hn::Vec<Ints> top_byte) HWY_ATTR {
        return hn::BitCast(Ints(), hn::Mul(hn::ConvertTo(d, top_byte), hn::Set(d, 0x1p-30F)));
      };
      const auto odd = value(hn::And(hn::ShiftLeft<8>(pairs), hn::Set(Ints(), -(1 << 24))));
      return hn::OddEven(hn::BitCast(d16, odd),
                         hn::BitCast(d16, hn::ShiftRight<16>(value(hn::ShiftLeft<24>(pairs)))));
    });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = table.bfloat16[codes[i]];
  }
}

/// Writes value(at, 0) and value(at, 1), two vectors at a time.
template <DType kDType, class Value>
HWY_INLINE void write_row(uint8_t* to, int64_t count, bool streams, Value value) {
  constexpr int kBytes = kFloatBytes<kDType>;
  int64_t at = 0;
  if (streams && reinterpret_cast<uintptr_t>(to) % (4 * kLanes) == 0) {
    for (; at + kStep <= count; at += kStep)
      stream_floats<kDType>(value(at, 0), value(at, 1), d, to + at * kBytes);
  }
  for (; at < count; at += kStep) {
    uint8_t edge[kStep * kBytes];
    uint8_t* target = at + kStep <= count ? to + at * kBytes : edge;
    store_floats<kDType>(value(at, 0), d, target);
    store_floats<kDType>(value(at, 1), d, target + kLanes * kBytes);
    if (target == edge) std::memcpy(to + at * kBytes, edge, (count - at) * kBytes);
  }
}

/// Multiplies bfloat16 values where the products are bfloat16 too. The even and odd lanes are
/// widened where they lie, so nothing is shuffled or rounded.
template <bool kPerLane>
HWY_INLINE void write_exact_bfloat16(const uint16_t* values, Factors factors, int64_t count,
                                     uint8_t* to) {
  const auto high = hn::Set(Ints(), ~0xFFFF);
  for (int64_t at = 0; at < count; at += kStep) {
    const auto pairs = hn::BitCast(Ints(), hn::Load(d16, values + at));
    const V first = load_factors<kPerLane>(factors, at, 0);
    const V second = load_factors<kPerLane>(factors, at, 1);
    const V even = hn::Mul(hn::BitCast(d, hn::ShiftLeft<16>(pairs)),
                           kPerLane ? hn::ConcatEven(d, second, first) : first);
    const V odd = hn::Mul(hn::BitCast(d, hn::And(pairs, high)),
                          kPerLane ? hn::ConcatOdd(d, second, first) : first);
    const auto products = hn::OddEven(
        hn::BitCast(d16, odd), hn::BitCast(d16, hn::ShiftRight<16>(hn::BitCast(Ints(), even))));
    hn::Stream(hn::BitCast(Bytes(), products), Bytes(), to + 2 * at);
  }
}

template <DType kDType, bool kPerLane>
void decode_rows(const TileState& state, const TensorView& codes, const Scaled& scaled,
                 uint8_t* out, int64_t stride, bool streams) {
  constexpr int64_t kPiece =
      256;  // short, so that the stores drain while the next piece is decoded
  constexpr int kBytes = kFloatBytes<kDType>;
  static constexpr float kOne = 1;
  const CodeTable& table = code_table(codes.dtype);
  const int bits = storage_bits(codes.dtype);
  const int64_t from_stride = state.grid.rows().codes * bits / 8;
  const uint8_t* start = element_address(codes, state.tile.codes);
  HWY_ALIGN uint16_t values[kPiece];
  for (int64_t row = 0; row < state.tile.rows.size; ++row) {
    const Factors all =
        scaled.format ? row_factors(state, *scaled.format, row) : Factors{&kOne, 63};
    for (int64_t first = 0; first < state.tile.columns.size; first += kPiece) {
      const int64_t count = std::min(kPiece, state.tile.columns.size - first);
      const uint8_t* from = start + row * from_stride + first * bits / 8;
      for (int at = 0; at < kPiece * bits / 8; at += kCacheLine)
        prefetch_address(reinterpret_cast<uintptr_t>(from) + 2048 + at);
      codes_to_bfloat16(codes.dtype, bits, table, from, count, values);
      const Factors factors{all.values + (first >> all.shift), all.shift};
      uint8_t* to = out + (row * stride + first) * kBytes;
      const bool aligned = streams && reinterpret_cast<uintptr_t>(to) % (4 * kLanes) == 0;
      if (kDType == DType::bfloat16 && scaled.fits_bfloat16 && aligned && count % kStep == 0) {
        write_exact_bfloat16<kPerLane>(values, factors, count, to);
        continue;
      }
      write_row<kDType>(to, count, streams, [&](int64_t at, int i) HWY_ATTR {
        const V element =
            load_floats<DType::bfloat16>(d, reinterpret_cast<uint8_t*>(values + at + i * kLanes));
        return hn::Mul(element, load_factors<kPerLane>(factors, at, i));
      });
    }
  }
}

void decode_tile(Isa isa, const TileState& state, const TensorView& codes, const Scaled& scaled,
                 const MutableTensorView& out) {
  const TileGrid& grid = state.grid;
  const Tile& tile = state.tile;
  const bool direct = grid.columns().dense == 1 || tile.columns.size == 1;
  uint8_t* to =
      direct ? element_address(out, tile.dense) : reinterpret_cast<uint8_t*>(state.buffers.values);
  const bool per_lane = scaled.format && row_factors(state, *scaled.format, 0).shift == 0;
  with_float_dtype(out.dtype, [&](auto dtype) HWY_ATTR {
    const auto decode = per_lane ? decode_rows<dtype.value, true> : decode_rows<dtype.value, false>;
    decode(state, codes, scaled, to, direct ? grid.rows().dense : grid.pitch(),
           direct && grid.streams());
  });
  if (!direct) write_values(isa, state, out);
}

void narrow_tile(const TileState& state, const MutableTensorView& out) {
  with_float_dtype(out.dtype, [&](auto dtype) HWY_ATTR {
    for (int64_t row = 0; row < state.tile.rows.size; ++row) {
      const float* values = state.buffers.values + row * state.grid.pitch();
      write_row<dtype.value>(element_address(out, state.tile.codes + row * state.grid.rows().codes),
                             state.tile.columns.size, state.grid.streams(),
                             [&](int64_t at, int i)
                                 HWY_ATTR { return hn::Load(d, values + at + i * kLanes); });
    }
  });
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void decode_tile(Isa isa, const TileState& state, const TensorView& codes, const Scaled& scaled,
                 const MutableTensorView& out) {
  NIBBLAS_DISPATCH(isa, decode_tile)(isa, state, codes, scaled, out);
}

void narrow_tile(Isa isa, const TileState& state, const MutableTensorView& out) {
  NIBBLAS_DISPATCH(isa, narrow_tile)(state, out);
}

}  // namespace nibblas
#endif
