// Each row of a tile takes two steps. Its codes become bfloat16 in a buffer, which takes half the
// work of float32. Then those are widened, scaled and rounded straight into the output.

#include "quantize/decode.h"

#include <algorithm>
#include <utility>

#include "formats/code_table.h"
#include "formats/dense.h"
#include "quantize/transfer.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/decode.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/code_values-inl.h"
#include "quantize/doublings-inl.h"
#include "quantize/factors-inl.h"
#include "quantize/runs-inl.h"
#include "simd/dense-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using V = hn::Vec<Floats>;
constexpr Floats d;
constexpr Halves d16;
constexpr int kLanes = hn::MaxLanes(d);
constexpr int kStep = 2 * kLanes;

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

/// Writes value(at) for the first index of each vector, up to a multiple of kStep.
template <DType kDType, class Value>
HWY_INLINE void write_floats(int64_t count, uint8_t* to, bool streams, Value value) {
  for (int64_t at = 0; at < count; at += kStep, to += kStep * kFloatBytes<kDType>) {
    const auto first = stored_bytes<kDType>(value(at));
    const auto second = stored_bytes<kDType>(value(at + kLanes));
    if constexpr (kDType == DType::float32) {
      write_vector(first, to, streams);
      write_vector(second, to + sizeof(V), streams);
    } else {
      write_vector(hn::Combine(Bytes(), second, first), to, streams);
    }
  }
}

/// Short, so that stores drain while the next piece is made.
constexpr int64_t kPiece = RunWriter::kMostBytes / sizeof(float);

/// Runs of one length, which are a stride of bytes apart in the input and in the output.
struct Runs {
  const uint8_t* from;
  int64_t from_stride;
  uint8_t* to;
  int64_t to_stride;
  int64_t count;
  int64_t length;
  bool streams;
  /// Where codes that will be needed soon lie, for the first run and from one run to the next.
  uintptr_t next = 0;
  int64_t next_stride = 0;
};

/// Calls make(run, piece, to, streams) for each piece of each run, to write whole multiples of
/// kStep. A piece that would spill, or cannot be streamed as it is, goes through a buffer.
template <int kBytes, class Make>
HWY_INLINE void write_runs(const Runs& given, Make make) {
  const Runs runs = given;
  const bool touch = runs.to_stride == runs.length * kBytes;
  const bool streams = runs.streams && (touch || runs.length * kBytes >= 4 * kCacheLine);
  RunWriter writer(streams);
  for (int64_t run = 0; run < runs.count; ++run) {
    uint8_t* to = runs.to + run * runs.to_stride;
    if (streams && (!touch || run == 0))
      prefetch_partial_lines(to, runs.length * kBytes * (touch ? runs.count : 1));
    const bool skewed = streams && gap_to(kCacheLine, to) != 0;
    for (int64_t first = 0; first < runs.length; first += kPiece, to += kPiece * kBytes) {
      const Range piece{first, std::min(kPiece, runs.length - first)};
      const bool direct = !skewed && piece.size % kStep == 0;
      make(run, piece, direct ? to : writer.room_for(to), direct && streams);
      if (!direct) writer.commit(piece.size * kBytes);
    }
  }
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
void decode_runs(const TileState& state, DType dtype, const Scaled& scaled, const Runs& runs) {
  const int shift = scaled.factors(state, 0).shift;
  const FactorLoader of_elements(shift);
  const FactorLoader of_pairs(shift, 2);
  const Products products = kDType == DType::bfloat16 ? scaled.products : Products::anything;
  const CodeTable& table = code_table(dtype);
  const int bits = storage_bits(dtype);
  HWY_ALIGN uint16_t values[kPiece];
  const float* run_factors = nullptr;
  const auto start_run = [&](int64_t run) HWY_ATTR {
    // Going down, the rows share their factors, or hif4's share them in fours.
    const bool regroups = kPerElement && scaled.format == Format::hif4 && run % 4 == 0;
    if (regroups) Hif4Blocks(state).spread_group(static_cast<int>(run / 4));
    if ((regroups || (kPerElement && run == 0)) && products != Products::anything)
      part_even_from_odd(state.buffers.factors, runs.length);
    run_factors = scaled.factors(state, kPerElement ? 0 : run).values;
  };
  write_runs<kFloatBytes<kDType>>(
      runs, [&](int64_t run, Range piece, uint8_t* to, bool streams) HWY_ATTR {
        if (piece.begin == 0) start_run(run);
        const uint8_t* from = runs.from + run * runs.from_stride + piece.begin * bits / 8;
        for (int64_t at = piece.begin * bits / 8; at < piece.end() * bits / 8; at += kCacheLine)
          prefetch_address(runs.next + run * runs.next_stride + at);
        codes_to_bfloat16(dtype, bits, table, from, piece.size, values);
        const float* factors = run_factors + (piece.begin >> shift);
        if (products == Products::bfloat16) {
          write_bfloat16<kPerElement, false>(values, factors, of_pairs, piece.size, to, streams);
        } else if (products == Products::not_nan) {
          write_bfloat16<kPerElement, true>(values, factors, of_pairs, piece.size, to, streams);
        } else {
          write_floats<kDType>(piece.size, to, streams, [&](int64_t at) HWY_ATTR {
            return hn::Mul(load_floats<DType::bfloat16>(d, reinterpret_cast<uint8_t*>(values + at)),
                           kPerElement ? hn::Load(d, factors + at) : of_elements(factors, at));
          });
        }
      });
}

void decode_tile(Isa isa, const TileState& state, const TensorView& codes, const Scaled& scaled,
                 const MutableTensorView& out) {
  constexpr int64_t kShortRow = 192;
  const auto& [grid, tile, buffers] = state;
  const int bits = storage_bits(codes.dtype);
  const int64_t size = storage_bits(out.dtype) / 8;
  Runs runs{element_address(codes, tile.codes),
            grid.rows().codes * bits / 8,
            element_address(out, tile.dense),
            grid.rows().dense * size,
            tile.rows.size,
            tile.columns.size,
            grid.streams()};
  runs.next = grid.upcoming() != nullptr
                  ? reinterpret_cast<uintptr_t>(grid.upcoming()) + tile.codes * bits / 8
                  : reinterpret_cast<uintptr_t>(runs.from) + 2048;
  runs.next_stride = grid.upcoming_stride(grid.rows().codes) * bits / 8;
  bool direct = grid.columns().dense == 1 || tile.columns.size == 1;

  // Rows of whole blocks make one run, and short ones are padded until they do.
  const bool is_whole = tile.columns.size == tile.pitch;
  const bool codes_join = is_whole && grid.rows().codes == tile.pitch;
  const bool values_join = is_whole && grid.rows().dense == tile.pitch;
  if (!grid.rows().blocked && (tile.columns.size < kShortRow || (codes_join && values_join))) {
    if (!codes_join) {
      read_rows({runs.from, runs.from_stride, buffers.codes, tile.pitch * bits / 8, runs.count,
                 ceil_div(runs.length * bits, 8)});
      runs.from = buffers.codes;
    }
    runs.length = tile.pitch * std::exchange(runs.count, 1);
    direct &= values_join;
  }
  if (!direct) {
    runs.to = reinterpret_cast<uint8_t*>(buffers.values);
    runs.to_stride = tile.pitch * size;
    runs.streams = false;
  }
  with_float_dtype(out.dtype, [&](auto dtype) HWY_ATTR {
    const auto decode = state.grid.rows().blocked ? decode_runs<dtype.value, true>
                                                  : decode_runs<dtype.value, false>;
    decode(state, codes.dtype, scaled, runs);
  });
  if (!direct) write_values(isa, state, out);
}

template <DType kFrom, DType kTo>
void narrow_runs(const Values values, const Runs& runs) {
  constexpr int kBytes = kFloatBytes<kFrom>;
  write_runs<kFloatBytes<kTo>>(
      runs, [&](int64_t run, Range piece, uint8_t* to, bool streams) HWY_ATTR {
        const uint8_t* from = runs.from + run * runs.from_stride + piece.begin * kBytes;
        write_floats<kTo>(piece.size, to, streams, [&](int64_t at) HWY_ATTR {
          if (at * kBytes % kCacheLine == 0)
            values.fetch_all<kCacheLine>(0, run * runs.length + piece.begin + at);
          return load_floats<kFrom>(d, from + at * kBytes);
        });
      });
}

void narrow_tile(const TileState& state, const Values& values, const MutableTensorView& out) {
  const auto& [grid, tile, buffers] = state;
  const int64_t pitch = values.runs == tile.rows.size ? values.run_bytes
                                                      : tile.pitch * storage_bits(values.dtype) / 8;
  const Runs runs{values.data,
                  pitch,
                  element_address(out, tile.codes),
                  grid.rows().codes * storage_bits(out.dtype) / 8,
                  tile.rows.size,
                  tile.columns.size,
                  grid.streams()};
  with_float_dtype(values.dtype, [&](auto from) HWY_ATTR {
    with_float_dtype(out.dtype, [&](auto to) HWY_ATTR {
      narrow_runs<decltype(from)::value, decltype(to)::value>(values, runs);
    });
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

void narrow_tile(Isa isa, const TileState& state, const TensorView& x,
                 const MutableTensorView& out) {
  NIBBLAS_DISPATCH(isa, narrow_tile)(state, find_values(isa, state, x), out);
}

}  // namespace nibblas
#endif
