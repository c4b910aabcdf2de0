// MX quantization in 16-bit lanes, straight from the input to the output.
//
// A value is cut to bfloat16, with its last bit set if anything was cut off. Rounding that to 5
// mantissa bits or fewer gives what rounding the value would. Doubling its bits drops the sign and
// leaves [exponent byte][mantissa byte], from which a block's scale is simply subtracted.
//
// The code is then formed in fixed point, [code byte][fraction byte]. For a normal element that is
// a shift of those bits. For a subnormal it is the significand times a power of two from a table,
// and whichever of the two is larger is the right one.

#include "quantize/encode_short.h"

#include <algorithm>
#include <cstring>

#include "formats/dense.h"
#include "quantize/transfer.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/encode_short.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/maxima-inl.h"
#include "quantize/short_codec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

constexpr int kBlock = 32;
constexpr int kGroup = 8 * kBlock;  // eight blocks' scales fill 16 bytes
using Eight = hn::Full128<uint16_t>;

template <DType kDType, int kBits>
class ShortTile {
 public:
  ShortTile(const TileState& state, const TensorView& x, const Recipe& recipe,
            const MutableBlockView& out)
      : state_(state),
        from_(element_address(x, state.tile.dense)),
        to_(element_address(out.codes, state.tile.codes)),
        from_stride_(state.grid.rows().dense * kBytes),
        to_stride_(state.grid.rows().codes * kBits / 8),
        scales_(reinterpret_cast<uint8_t*>(state.buffers.scales)),
        recipe_(recipe) {}

  /// Blocks run along the rows: each group of eight is read once, and stays in registers or
  /// level 1.
  bool along() const {
    ShortScales<Eight> scales(recipe_);
    const ShortEncoder<kDType, kBits> encoder(recipe_.format->element);
    const int64_t pitch = state_.grid.pitch();
    const bool joined = state_.tile.columns.size == pitch && from_stride_ == pitch * kBytes &&
                        to_stride_ == pitch * kBits / 8;
    const int64_t length = state_.tile.columns.size * (joined ? state_.tile.rows.size : 1);
    for (int64_t row = 0; row < (joined ? 1 : state_.tile.rows.size); ++row) {
      for_each_group(from_ + row * from_stride_, length, to_ + row * to_stride_,
                     [&](int64_t at, const uint8_t* from, uint8_t* to, bool streams) HWY_ATTR {
                       quantize_group(from, scales, encoder, scales_ + (row * pitch + at) / kBlock,
                                      to, streams);
                     });
    }
    return scales.all_in_range();
  }

  /// Blocks run down the columns: the tile is kept as 16-bit values until their scales are known.
  bool down() const {
    const int64_t length = state_.tile.columns.size;
    const int64_t pitch = round_up(length, kGroup);
    auto* values = reinterpret_cast<uint16_t*>(state_.buffers.values);
    auto* offsets = reinterpret_cast<uint16_t*>(state_.buffers.largest);
    std::fill_n(offsets, pitch, 0);
    for (int64_t row = 0; row < state_.tile.rows.size; ++row) {
      for_each_group(from_ + row * from_stride_, length, nullptr,
                     [&](int64_t at, const uint8_t* from, uint8_t*, bool) HWY_ATTR {
                       for (int i = 0; i < kGroup; i += kHalfLanes) {
                         const HalfVec value = load_short<kDType>(from + i * kBytes);
                         hn::Store(value, Halves(), values + row * pitch + at + i);
                         hn::Store(
                             hn::Max(hn::Add(value, value), hn::Load(Halves(), offsets + at + i)),
                             Halves(), offsets + at + i);
                       }
                     });
    }

    ShortScales<Halves> scales(recipe_);
    const ShortEncoder<kDType, kBits> encoder(recipe_.format->element);
    for (int64_t at = 0; at < pitch; at += 2 * kHalfLanes) {
      const HalfVec first = scales.choose(offsets + at, hn::Load(Halves(), offsets + at));
      const HalfVec second =
          scales.choose(offsets + at + kHalfLanes, hn::Load(Halves(), offsets + at + kHalfLanes));
      hn::Store(encoder.in_order(high_bytes(first, second)), Bytes(), scales_ + at);
    }

    const Lookahead next = look_ahead(state_, from_, kBytes);
    for (int64_t row = 0; row < state_.tile.rows.size; ++row) {
      for_each_group(
          nullptr, length, to_ + row * to_stride_,
          [&](int64_t at, const uint8_t*, uint8_t* to, bool streams) HWY_ATTR {
            encoder.write(
                kGroup, to, streams,
                [&](int i) HWY_ATTR {
                  prefetch_address(next.address + row * next.row_bytes + (at + i) * kBytes);
                  return hn::Load(Halves(), values + row * pitch + at + i);
                },
                [&](int i) HWY_ATTR { return hn::Load(Halves(), offsets + at + i); });
          });
    }
    return scales.all_in_range();
  }

 private:
  static constexpr int kBytes = kFloatBytes<kDType>;

  /// Calls visit(index, input, output, streams) for each group of a row. A short last group goes
  /// through buffers. Either pointer may be null.
  template <class Visit>
  HWY_INLINE void for_each_group(const uint8_t* from, int64_t length, uint8_t* to,
                                 Visit visit) const {
    const bool streams = state_.grid.streams() && reinterpret_cast<uintptr_t>(to) % kCacheLine == 0;
    HWY_ALIGN uint8_t edge_in[kGroup * kBytes];
    HWY_ALIGN uint8_t edge_out[kGroup];
    for (int64_t at = 0; at < length; at += kGroup) {
      const int64_t rest = length - at;
      const bool whole = rest >= kGroup;
      if (!whole && from != nullptr) {
        std::memcpy(edge_in, from + at * kBytes, rest * kBytes);
        std::memset(edge_in + rest * kBytes, 0, (kGroup - rest) * kBytes);
      }
      visit(at, whole && from != nullptr ? from + at * kBytes : edge_in,
            whole && to != nullptr ? to + at * kBits / 8 : edge_out, whole && streams);
      if (!whole && to != nullptr)
        std::memcpy(to + at * kBits / 8, edge_out, ceil_div(rest * kBits, 8));
    }
  }

  static HWY_INLINE void quantize_group(const uint8_t* from, ShortScales<Eight>& scales,
                                        const ShortEncoder<kDType, kBits>& encoder,
                                        uint8_t* scale_bytes, uint8_t* to, bool streams) {
    HWY_ALIGN uint16_t values[kGroup];
    HWY_ALIGN uint16_t offsets[8];
    const HalfVec maxima = interleaved_maxima<8>(Halves(), [&](int block) HWY_ATTR {
      HalfVec largest = hn::Zero(Halves());
      NIBBLAS_UNROLL
      for (int i = 0; i < kBlock; i += kHalfLanes) {
        const HalfVec value = load_short<kDType>(from + (block * kBlock + i) * kBytes);
        hn::Store(value, Halves(), values + block * kBlock + i);
        largest = i == 0 ? hn::Add(value, value) : hn::Max(largest, hn::Add(value, value));
      }
      return largest;
    });
    const auto chosen = hn::ShiftRight<8>(scales.choose(offsets, fold_blocks(maxima)));
    const hn::Rebind<uint8_t, Eight> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<Eight>(), chosen)), narrow,
               scale_bytes);
    encoder.write(
        kGroup, to, streams,
        [&](int i) HWY_ATTR {
          if (i * kBytes % kCacheLine == 0)
            prefetch_address(reinterpret_cast<uintptr_t>(from) + 4096 + i * kBytes);
          return hn::Load(Halves(), values + i);
        },
        [&](int i) HWY_ATTR { return hn::Set(Halves(), offsets[i / kBlock]); });
  }

  const TileState& state_;
  const uint8_t* from_;
  uint8_t* to_;
  int64_t from_stride_;
  int64_t to_stride_;
  uint8_t* scales_;  // one byte per block
  const Recipe& recipe_;
};

template <DType kDType, int kBits>
bool quantize_tile(const TileState& state, const TensorView& x, const Recipe& recipe,
                   const MutableBlockView& out) {
  const ShortTile<kDType, kBits> tile(state, x, recipe, out);
  return state.grid.rows().blocked ? tile.down() : tile.along();
}

bool quantize_short(const TileState& state, const TensorView& x, const Recipe& recipe,
                    const MutableBlockView& out) {
  bool done = false;
  with_float_dtype(x.dtype, [&](auto dtype) HWY_ATTR {
    const auto quantize = storage_bits(out.codes.dtype) == 4 ? quantize_tile<dtype.value, 4>
                                                             : quantize_tile<dtype.value, 8>;
    done = quantize(state, x, recipe, out);
  });
  const auto* HWY_RESTRICT scales = reinterpret_cast<const uint8_t*>(state.buffers.scales);
  auto* HWY_RESTRICT to = static_cast<uint8_t*>(out.scales);
  state.grid.for_each_scale(state.tile,
                            [=](int64_t i, int64_t offset) HWY_ATTR { to[offset] = scales[i]; });
  return done;
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

bool has_short_path(const Recipe& recipe, DType input) {
  return recipe.short_addend && !recipe.rounding &&
         (recipe.format->element.mantissa_bits <= 5 || input == DType::bfloat16);
}

bool quantize_short(Isa isa, const TileState& state, const TensorView& x, const Recipe& recipe,
                    const MutableBlockView& out) {
  return state.grid.columns().dense == 1 &&
         NIBBLAS_DISPATCH(isa, quantize_short)(state, x, recipe, out);
}

}  // namespace nibblas
#endif
