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

#include "quantize/doublings-inl.h"
#include "quantize/factors-inl.h"
#include "simd/dense-inl.h"
#include "simd/minifloat-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using V = hn::Vec<Floats>;
constexpr Floats d;
constexpr Halves d16;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kStep = 2 * kLanes;

/// Calls decode(from, to) for each kBytes of codes, which hold kValues.
template <int kBytes, int kValues, class Decode>
HWY_INLINE void decode_steps(const uint8_t* codes, int64_t bytes, uint16_t* to, Decode decode) {
  int64_t at = 0;
  for (; at + kBytes <= bytes; at += kBytes, to += kValues) decode(codes + at, to);
  if (at == bytes) return;
  uint8_t edge[kBytes] = {};
  std::memcpy(edge, codes + at, bytes - at);
  decode(edge, to);
}

/// decode(codes) turns 8-bit codes, widened, into a vector of values.
template <class Decode>
HWY_INLINE void decode_bytes(const uint8_t* codes, int64_t count, uint16_t* to, Decode decode) {
  decode_steps<kStep, kStep>(codes, count, to, [&](const uint8_t* from, uint16_t* at) HWY_ATTR {
    hn::Store(decode(hn::PromoteTo(d16, hn::LoadU(hn::Rebind<uint8_t, Halves>(), from))), d16, at);
  });
}

/// One vector of pairs becomes four. Its words are first dealt out to the 16-byte blocks, which
/// nothing crosses afterwards.
HWY_INLINE void decode_nibbles(const SmallCodeTable& table, const uint8_t* from, uint16_t* to) {
  const Bytes d8;
  const auto lane = hn::Iota(Ints(), 0);
  const auto dealt =
      hn::Add(hn::Mul(hn::And(lane, hn::Set(Ints(), 3)), hn::Set(Ints(), kLanes / 4)),
              hn::ShiftRight<2>(lane));
  const auto pairs = hn::BitCast(d8, hn::TableLookupLanes(hn::BitCast(Ints(), hn::LoadU(d8, from)),
                                                          hn::IndicesFromVec(Ints(), dealt)));
  hn::Vec<Bytes> codes[] = {hn::And(pairs, hn::Set(d8, 0xF)), hn::ShiftRight<4>(pairs)};
  zip(d8, codes);
  NIBBLAS_UNROLL
  for (int i = 0; i < 2; ++i, to += 2 * kStep) {
    hn::Vec<Bytes> values[] = {hn::TableLookupBytes(table.low, codes[i]),
                               hn::TableLookupBytes(table.high, codes[i])};
    zip(d8, values);
    hn::Store(hn::BitCast(d16, values[0]), d16, to);
    hn::Store(hn::BitCast(d16, values[1]), d16, to + kStep);
  }
}

HWY_NOINLINE void codes_to_bfloat16(DType dtype, int bits, const CodeTable& table,
                                    const uint8_t* codes, int64_t count, uint16_t* to) {
  const SmallCodeTable small(table.low, table.high);
  if (bits == 4) {
    decode_steps<2 * kStep, 4 * kStep>(codes, ceil_div(count, 2), to,
                                       [&](const uint8_t* from, uint16_t* at)
                                           HWY_ATTR { decode_nibbles(small, from, at); });
  } else if (table.minifloat != nullptr) {
    const Minifloat type = *table.minifloat;
    decode_bytes(codes, count, to, [&](hn::Vec<Halves> wide) HWY_ATTR {
      return decode_to_bfloat16(type, small, wide);
    });
  } else if (dtype == DType::int8) {
    decode_bytes(codes, count, to, [&](hn::Vec<Halves> wide) HWY_ATTR {
      const auto pairs = hn::BitCast(Ints(), wide);
      const auto value = [](hn::Vec<Ints> top_byte) HWY_ATTR {
        return hn::BitCast(Ints(), hn::Mul(hn::ConvertTo(d, top_byte), hn::Set(d, 0x1p-30F)));
      };
      const auto odd = value(hn::And(hn::ShiftLeft<8>(pairs), hn::Set(Ints(), -(1 << 24))));
      return high_halves(value(hn::ShiftLeft<24>(pairs)), odd);
    });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = table.bfloat16[codes[i]];
  }
}

/// As float_bytes, but with the instruction for float16 where it is known to round to even.
template <DType kDType>
HWY_INLINE auto stored_bytes(V v) {
  if constexpr (kDType == DType::float16 && kLanes >= 8) {
    const hn::Rebind<hwy::float16_t, Floats> narrow;
    return hn::BitCast(hn::Half<Bytes>(),
                       hn::DemoteTo(narrow, hn::BitCast(d, float_bits<DType::float32>(d, v))));
  } else {
    return float_bytes<kDType>(d, v);
  }
}

/// Writes value(at) for each vector's first index.
template <DType kDType, class Value>
HWY_INLINE void write_row(uint8_t* to, int64_t count, bool streams, Value value) {
  constexpr int kBytes = kFloatBytes<kDType>;
  constexpr int kCount = sizeof(V) / kBytes;
  const auto bytes_at = [&](int64_t at) HWY_ATTR {
    if constexpr (kDType == DType::float32) {
      return stored_bytes<kDType>(value(at));
    } else {
      return hn::Combine(Bytes(), stored_bytes<kDType>(value(at + kLanes)),
                         stored_bytes<kDType>(value(at)));
    }
  };
  streams = streams && reinterpret_cast<uintptr_t>(to) % sizeof(V) == 0;
  int64_t at = 0;
  for (; at + kCount <= count; at += kCount) write_vector(bytes_at(at), to + at * kBytes, streams);
  if (at == count) return;
  HWY_ALIGN uint8_t edge[sizeof(V)];
  hn::Store(bytes_at(at), Bytes(), edge);
  std::memcpy(to + at * kBytes, edge, (count - at) * kBytes);
}

/// In place, so that each vector of even elements' factors is followed by the odd ones'.
HWY_INLINE void part_even_from_odd(float* factors, int64_t count) {
  for (float* at = factors; at < factors + count; at += kStep) {
    const V first = hn::Load(d, at);
    const V second = hn::Load(d, at + kLanes);
    hn::Store(hn::ConcatEven(d, second, first), d, at);
    hn::Store(hn::ConcatOdd(d, second, first), d, at + kLanes);
  }
}

/// Multiplies bfloat16 values by finite factors, into bfloat16. The even and odd lanes are
/// widened where they lie, so no value is shuffled. Factors per element have been parted likewise.
template <bool kPerElement, bool kRounds>
HWY_INLINE void write_bfloat16(const uint16_t* values, const float* factors,
                               const FactorLoader& of_pairs, int64_t count, uint8_t* to,
                               bool streams) {
  for (int64_t at = 0; at < count; at += kStep) {
    const auto pairs = hn::BitCast(Ints(), hn::Load(d16, values + at));
    const V first = kPerElement ? hn::Load(d, factors + at) : of_pairs(factors, at);
    const V second = kPerElement ? hn::Load(d, factors + at + kLanes) : first;
    const auto multiply = [](hn::Vec<Ints> bits, V factor) HWY_ATTR {
      return hn::BitCast(Ints(), hn::Mul(hn::BitCast(d, bits), factor));
    };
    const auto even = multiply(hn::ShiftLeft<16>(pairs), first);
    const auto odd = multiply(hn::And(pairs, hn::Set(Ints(), ~0xFFFF)), second);
    const auto products = kRounds ? rounded_high_halves(even, odd) : high_halves(even, odd);
    write_vector(hn::BitCast(Bytes(), products), to + 2 * at, streams);
  }
}

template <DType kDType, bool kPerElement>
void decode_rows(const TileState& state, const TensorView& codes, const Scaled& scaled,
                 uint8_t* out, int64_t stride, bool streams) {
  constexpr int64_t kPiece = 512;  // short, so that stores drain while the next one is decoded
  constexpr int kBytes = kFloatBytes<kDType>;
  const int shift = scaled.factors(state, 0).shift;
  const FactorLoader of_elements(shift);
  const FactorLoader of_pairs(shift, 2);
  const Products products = kDType == DType::bfloat16 ? scaled.products : Products::anything;
  const int64_t columns = state.tile.columns.size;
  const int64_t paired = products == Products::anything ? 0 : round_down(columns, kStep);
  const CodeTable& table = code_table(codes.dtype);
  const int bits = storage_bits(codes.dtype);
  const int64_t from_stride = state.grid.rows().codes * bits / 8;
  const uint8_t* start = element_address(codes, state.tile.codes);
  HWY_ALIGN uint16_t values[kPiece];
  for (int64_t row = 0; row < state.tile.rows.size; ++row) {
    // Going down, the rows share their factors, or hif4's share them in fours.
    const bool regroups = kPerElement && scaled.format == Format::hif4 && row % 4 == 0;
    if (regroups) Hif4Blocks(state).spread_group(static_cast<int>(row / 4));
    if (regroups || (kPerElement && row == 0)) part_even_from_odd(state.buffers.factors, paired);
    const float* all_factors = scaled.factors(state, kPerElement ? 0 : row).values;
    for (int64_t first = 0; first < columns; first += kPiece) {
      const int64_t count = std::min(kPiece, columns - first);
      const uint8_t* from = start + row * from_stride + first * bits / 8;
      for (int at = 0; at < kPiece * bits / 8; at += kCacheLine)
        prefetch_address(reinterpret_cast<uintptr_t>(from) + 2048 + at);
      codes_to_bfloat16(codes.dtype, bits, table, from, count, values);
      const float* factors = all_factors + (first >> shift);
      uint8_t* to = out + (row * stride + first) * kBytes;
      const bool aligned = streams && reinterpret_cast<uintptr_t>(to) % (4 * kLanes) == 0;
      const int64_t done = std::clamp<int64_t>(paired - first, 0, count);
      if (products == Products::bfloat16) {
        write_bfloat16<kPerElement, false>(values, factors, of_pairs, done, to, aligned);
      } else if (products == Products::not_nan) {
        write_bfloat16<kPerElement, true>(values, factors, of_pairs, done, to, aligned);
      }
      write_row<kDType>(to + done * kBytes, count - done, streams, [&](int64_t at) HWY_ATTR {
        at += done;
        return hn::Mul(load_floats<DType::bfloat16>(d, reinterpret_cast<uint8_t*>(values + at)),
                       kPerElement ? hn::Load(d, factors + at) : of_elements(factors, at));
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
  const bool per_element = scaled.factors(state, 0).shift == 0;
  with_float_dtype(out.dtype, [&](auto dtype) HWY_ATTR {
    const auto decode =
        per_element ? decode_rows<dtype.value, true> : decode_rows<dtype.value, false>;
    decode(state, codes, scaled, to, direct ? grid.rows().dense : tile.pitch,
           direct && grid.streams());
  });
  if (!direct) write_values(isa, state, out);
}

void narrow_tile(const TileState& state, const MutableTensorView& out) {
  with_float_dtype(out.dtype, [&](auto dtype) HWY_ATTR {
    for (int64_t row = 0; row < state.tile.rows.size; ++row) {
      const float* values = state.buffers.values + row * state.tile.pitch;
      write_row<dtype.value>(element_address(out, state.tile.codes + row * state.grid.rows().codes),
                             state.tile.columns.size, state.grid.streams(),
                             [&](int64_t at) HWY_ATTR { return hn::Load(d, values + at); });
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
