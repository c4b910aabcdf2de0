// hif4's doublings, for all the blocks of a tile. Each group of 4 elements has a factor: its
// block's, times 2 or 1/2 for each doubling. Where blocks run down the columns the factors are
// [group][block], with rows group_pitch() apart, and otherwise [block][group].

#if defined(NIBBLAS_QUANTIZE_DOUBLINGS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_DOUBLINGS_INL_H
#undef NIBBLAS_QUANTIZE_DOUBLINGS_INL_H
#else
#define NIBBLAS_QUANTIZE_DOUBLINGS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "formats/scale_rules.h"
#include "quantize/block_scales.h"
#include "simd/minifloat-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

class Hif4Blocks {
 public:
  explicit Hif4Blocks(const TileState& state)
      : count_(state.grid.block_count(state.tile)),
        pitch_(group_pitch(state)),
        words_(state.buffers.scales),
        bases_(state.buffers.globals),
        groups_(state.buffers.factors) {}

  /// Adds the doubling bits to the words. `factors` comes with the groups' maxima, [group][block],
  /// which become the factors for encoding. `limits` has each block's least magnitude that doubles
  /// 8 elements.
  HWY_INLINE void choose(const float* limits, int groups) const {
    const auto binade = hn::Set(Ints(), 1 << 23);
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto limit = hn::Sub(load_bits(limits + i), hn::Set(Ints(), 1));
      const auto base = load_bits(bases_ + i);
      auto eights = hn::Zero(Ints());
      auto fours = hn::Zero(Ints());
      // Returns what the doubling adds to a float's bits.
      const auto test = [&](hn::Vec<Ints> largest, hn::Vec<Ints> most, hn::Vec<Ints>& bits)
                            HWY_ATTR {
                              const auto doubled = hn::VecFromMask(Ints(), hn::Gt(largest, most));
                              bits = hn::Sub(hn::Add(bits, bits), doubled);
                              return hn::And(doubled, binade);
                            };
      for (int pair = groups / 2 - 1; pair >= 0; --pair) {
        float* at = groups_ + 2 * pair * pitch_ + i;
        const auto first = load_bits(at);
        const auto second = load_bits(at + pitch_);
        const auto eight = test(hn::Max(first, second), limit, eights);
        const auto most = hn::Add(hn::Sub(limit, binade), eight);
        const auto factor = hn::Sub(base, eight);
        store_bits(hn::Sub(factor, test(second, most, fours)), at + pitch_);
        store_bits(hn::Sub(factor, test(first, most, fours)), at);
      }
      store_bits(hn::Or3(load_bits(words_ + i), hn::ShiftLeft<8>(eights), hn::ShiftLeft<16>(fours)),
                 words_ + i);
    }
  }

  /// Where blocks run down: one group's factors for decoding, as the first row.
  HWY_INLINE void spread_group(int group) const {
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto word = load_bits(words_ + i);
      const auto doubled = [&](hn::Vec<Floats> factor, int bit) HWY_ATTR {
        const auto is_set = hn::RebindMask(
            Floats(), hn::TestBit(word, hn::Set(Ints(), static_cast<int32_t>(1U << bit))));
        return hn::IfThenElse(is_set, hn::Add(factor, factor), factor);
      };
      const auto base = hn::Load(Floats(), bases_ + i);
      hn::Store(doubled(doubled(base, 8 + group / 2), 16 + group), Floats(), groups_ + i);
    }
  }

  /// The factors where blocks run along, with 2^kPower for each doubling.
  template <int kPower>
  HWY_INLINE void spread_along() const {
    for (int64_t i = 0; i < count_; ++i) {
      const uint32_t word = words_[i];
      const float base = bases_[i];
      float* to = groups_ + i * hif4::kGroups;
#pragma GCC unroll 1  // or GCC vectorizes the outer loop, with a transpose
      for (int group = 0; group < hif4::kGroups; ++group)
        to[group] = base * float_of(bits_of(1) + kPower * hif4::doublings(word, group));
    }
  }

 private:
  static constexpr int kLanes = hn::MaxLanes(Ints());

  static HWY_INLINE hn::Vec<Ints> load_bits(const void* from) {
    return hn::BitCast(Ints(), hn::Load(Bytes(), static_cast<const uint8_t*>(from)));
  }
  static HWY_INLINE void store_bits(hn::Vec<Ints> bits, void* to) {
    hn::Store(hn::BitCast(Bytes(), bits), Bytes(), static_cast<uint8_t*>(to));
  }

  int64_t count_;
  int64_t pitch_;
  uint32_t* words_;
  const float* bases_;  // each block's factor
  float* groups_;
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
