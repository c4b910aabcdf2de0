// A run of codes of any type becomes a run of bfloat16, which holds every code's value exactly.

#if defined(NIBBLAS_QUANTIZE_CODE_VALUES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_CODE_VALUES_INL_H
#undef NIBBLAS_QUANTIZE_CODE_VALUES_INL_H
#else
#define NIBBLAS_QUANTIZE_CODE_VALUES_INL_H
#endif

#include <hwy/highway.h>

#include "formats/code_table.h"
#include "quantize/factors-inl.h"
#include "simd/copy-inl.h"
#include "simd/minifloat-inl.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

inline constexpr int kHalfLanes = hn::MaxLanes(Halves());

/// Calls decode(from, to) for each kBytes of codes, which hold kValues.
template <int kBytes, int kValues, class Decode>
HWY_INLINE void decode_steps(const uint8_t* codes, int64_t bytes, uint16_t* to, Decode decode) {
  int64_t at = 0;
  for (; at + kBytes <= bytes; at += kBytes, to += kValues) decode(codes + at, to);
  if (at == bytes) return;
  uint8_t edge[kBytes];
  copy_padded<kBytes>(codes + at, edge, bytes - at);
  decode(edge, to);
}

/// decode(codes) turns 8-bit codes, widened, into a vector of values.
template <class Decode>
HWY_INLINE void decode_bytes(const uint8_t* codes, int64_t count, uint16_t* to, Decode decode) {
  decode_steps<kHalfLanes, kHalfLanes>(
      codes, count, to, [&](const uint8_t* from, uint16_t* at) HWY_ATTR {
        hn::Store(decode(hn::PromoteTo(Halves(), hn::LoadU(hn::Rebind<uint8_t, Halves>(), from))),
                  Halves(), at);
      });
}

/// Deals a vector's words out to its 16-byte blocks, so that widening inside the blocks gives
/// kVectors vectors in order.
template <int kVectors>
HWY_INLINE hn::Vec<Bytes> dealt_to_blocks(hn::Vec<Bytes> codes) {
  static constexpr auto kWords = [] {
    constexpr auto kGathered = gathered_words<kHalfLanes / 2>(4 / kVectors);
    auto inverse = kGathered;
    for (int i = 0; i < kHalfLanes / 2; ++i) inverse[kGathered[i]] = i;
    return inverse;
  }();
  return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(Ints(), codes),
                                                   hn::SetTableIndices(Ints(), kWords.data())));
}

/// One vector of pairs becomes four.
HWY_INLINE void decode_nibbles(const SmallCodeTable& table, const uint8_t* from, uint16_t* to) {
  const Bytes d8;
  const auto pairs = dealt_to_blocks<4>(hn::LoadU(d8, from));
  hn::Vec<Bytes> codes[] = {hn::And(pairs, hn::Set(d8, 0xF)), hn::ShiftRight<4>(pairs)};
  zip(d8, codes);
  NIBBLAS_UNROLL
  for (int i = 0; i < 2; ++i, to += 2 * kHalfLanes) {
    hn::Vec<Bytes> values[] = {hn::TableLookupBytes(table.low, codes[i]),
                               hn::TableLookupBytes(table.high, codes[i])};
    zip(d8, values);
    hn::Store(hn::BitCast(Halves(), values[0]), Halves(), to);
    hn::Store(hn::BitCast(Halves(), values[1]), Halves(), to + kHalfLanes);
  }
}

/// The two bytes of all 256 values, apart.
struct ByteTables {
  explicit ByteTables(DType dtype) {
    for (int code = 0; code < 256; ++code) {
      low[code] = code_table(dtype).bfloat16[code] & 0xFF;
      high[code] = code_table(dtype).bfloat16[code] >> 8;
    }
  }

  alignas(16) uint8_t low[256];
  alignas(16) uint8_t high[256];
};

inline const ByteTables& byte_tables(DType dtype) {
  static const ByteTables hif8(DType::hif8);
  static const ByteTables e8m0(DType::e8m0);
  return dtype == DType::hif8 ? hif8 : e8m0;
}

/// One vector of codes becomes two, by 16 lookups of which all but one give zero.
HWY_INLINE void look_up_bytes(const ByteTables& tables, const uint8_t* from, uint16_t* to) {
  const Bytes d;
  auto codes = dealt_to_blocks<2>(hn::LoadU(d, from));
  hn::Vec<Bytes> values[] = {hn::Zero(d), hn::Zero(d)};
  NIBBLAS_UNROLL
  for (int first = 0; first < 256; first += 16, codes = hn::Sub(codes, hn::Set(d, 16))) {
    // Past 15 the top bit is set, and some targets need the bits between to be clear.
    const auto index = hn::And(hn::SaturatedAdd(codes, hn::Set(d, 0x70)), hn::Set(d, 0x8F));
    const auto from_table = [&](const uint8_t* table) HWY_ATTR {
      return hn::TableLookupBytesOr0(hn::LoadDup128(d, table + first), index);
    };
    values[0] = hn::Or(values[0], from_table(tables.low));
    values[1] = hn::Or(values[1], from_table(tables.high));
  }
  zip(d, values);
  hn::Store(hn::BitCast(Halves(), values[0]), Halves(), to);
  hn::Store(hn::BitCast(Halves(), values[1]), Halves(), to + kHalfLanes);
}

/// It may write up to kElementGroup values too many.
inline HWY_NOINLINE void codes_to_bfloat16(DType dtype, int bits, const CodeTable& table,
                                           const uint8_t* codes, int64_t count, uint16_t* to) {
  const SmallCodeTable small(table.low, table.high);
  if (bits == 4) {
    decode_steps<2 * kHalfLanes, 4 * kHalfLanes>(codes, ceil_div(count, 2), to,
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
        return hn::BitCast(Ints(),
                           hn::Mul(hn::ConvertTo(Floats(), top_byte), hn::Set(Floats(), 0x1p-30F)));
      };
      const auto odd = value(hn::And(hn::ShiftLeft<8>(pairs), hn::Set(Ints(), -(1 << 24))));
      return high_halves(value(hn::ShiftLeft<24>(pairs)), odd);
    });
  } else {
    const ByteTables& tables = byte_tables(dtype);
    decode_steps<2 * kHalfLanes, 2 * kHalfLanes>(codes, count, to,
                                                 [&](const uint8_t* from, uint16_t* at)
                                                     HWY_ATTR { look_up_bytes(tables, from, at); });
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
