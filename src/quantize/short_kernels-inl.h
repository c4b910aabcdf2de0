// The kernels of encode_short.cpp. Each scales values and gives one vector of stored codes.
// kSpan is the number of neighbours that share a factor: a block, or 1 where blocks run down.

#if defined(NIBBLAS_QUANTIZE_SHORT_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_QUANTIZE_SHORT_KERNELS_INL_H
#undef NIBBLAS_QUANTIZE_SHORT_KERNELS_INL_H
#else
#define NIBBLAS_QUANTIZE_SHORT_KERNELS_INL_H
#endif

#include <hwy/highway.h>

#include "quantize/recipe.h"
#include "quantize/short_codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// The entries of `table` that go with vector number `vector` from `place`.
template <int kSpan, class D>
HWY_INLINE hn::Vec<D> spread(D d, const hn::TFromD<D>* table, uint64_t place, int vector) {
  const auto* entry = table + place / kSpan + vector * hn::MaxLanes(d) / kSpan;
  return kSpan == 1 ? hn::LoadU(d, entry) : hn::Set(d, *entry);
}

template <DType kDType>
HWY_INLINE hn::Vec<Floats> load_vector(const uint8_t* from, int vector) {
  from += vector * kByteLanes / 4 * kFloatBytes<kDType>;
  if constexpr (kDType == DType::bfloat16 && kByteLanes == 32) {  // one shuffle, and no shift
    const auto pairs = hn::Mul(hn::Iota(Ints(), 0), hn::Set(Ints(), 0x02020000));
    const auto bytes = hn::Add(pairs, hn::Set(Ints(), 0x01008080));
    return hn::BitCast(Floats(), hn::TableLookupBytesOr0(hn::LoadDup128(Bytes(), from), bytes));
  } else {
    return load_floats<kDType>(Floats(), from);
  }
}

/// A power-of-two scale, which needs no multiplication.
template <DType kDType, int kSpan, class Encoder>
struct OffsetKernel {
  static constexpr int kBytes = kFloatBytes<kDType>;
  static constexpr int kBits = Encoder::kBits;
  /// A block's offset is stored twice, because 4 bytes are broadcast without a shuffle.
  using Offset = std::conditional_t<kSpan == 1, uint16_t, uint32_t>;

  HWY_INLINE ByteVec operator()(const uint8_t* from, uint64_t place) const {
    const auto half = [&](int i) HWY_ATTR {
      if constexpr (kDType == DType::bfloat16) {
        return hn::BitCast(Halves(), hn::LoadU(Bytes(), from + i * kByteLanes));
      } else {
        return cut_to_bfloat16(load_vector<kDType>(from, 2 * i),
                               load_vector<kDType>(from, 2 * i + 1));
      }
    };
    return encoder(half, [&](int i) HWY_ATTR {
      const int vector = i * sizeof(Offset) / 2;
      return hn::BitCast(Halves(),
                         spread<kSpan>(hn::ScalableTag<Offset>(), offsets, place, vector));
    });
  }

  Encoder encoder;
  const Offset* offsets;
};

template <DType kDType, int kSpan, Scaling kScaling, class Encoder>
struct FactorKernel {
  static constexpr int kBytes = kFloatBytes<kDType>;
  static constexpr int kBits = Encoder::kBits;

  HWY_INLINE ByteVec operator()(const uint8_t* from, uint64_t place) const {
    return encoder([&](int i) HWY_ATTR {
      const auto first = scaled(from, place, 2 * i);
      const auto second = scaled(from, place, 2 * i + 1);
      if constexpr (kScaling != Scaling::multiply_in_bfloat16)
        return cut_to_bfloat16(first, second);
      // Ties go up, which costs less than to even. Under hif4's four reciprocals, no product lies
      // on a tie at which the two lead to different codes.
      const auto up = [](hn::Vec<Floats> x) HWY_ATTR {
        return hn::Add(hn::BitCast(Ints(), x), hn::Set(Ints(), 0x8000));
      };
      return high_halves(up(first), up(second));
    });
  }

  HWY_INLINE hn::Vec<Floats> scaled(const uint8_t* from, uint64_t place, int vector) const {
    const auto x = load_vector<kDType>(from, vector);
    const auto factor = spread<kSpan>(Floats(), factors, place, vector);
    if constexpr (kScaling != Scaling::multiply_in_bfloat16) return apply<kScaling>(x, factor);
    return hn::Mul(kDType == DType::bfloat16 ? x : round_to_bfloat16(x), factor);
  }

  Encoder encoder;
  const float* factors;
};

/// Adding a float whose last place is 2^-6 leaves the code in the low bits, in two's complement.
template <DType kDType, int kSpan>
struct Int8Kernel {
  static constexpr int kBytes = kFloatBytes<kDType>;
  static constexpr int kBits = 8;

  HWY_INLINE ByteVec operator()(const uint8_t* from, uint64_t place) const {
    const hn::RebindToSigned<Halves> d;
    const auto code = [&](int i) HWY_ATTR {
      const auto sum =
          hn::MulAdd(load_vector<kDType>(from, i), spread<kSpan>(Floats(), factors, place, i),
                     hn::Set(Floats(), 0x1.8p17F));
      return hn::BitCast(Ints(), sum);
    };
    const auto saturated = [&](int i) HWY_ATTR {
      const auto codes = hn::BitCast(d, low_halves(code(i), code(i + 1)));
      return hn::BitCast(Halves(), hn::Clamp(codes, hn::Set(d, -127), hn::Set(d, 127)));
    };
    return in_order(low_bytes(saturated(0), saturated(2)));
  }

  const float* factors;
  ByteSorter in_order = ByteSorter::four_vectors();
};

/// vector(d, block) gives the part of a vector that is block number `block` of kBlockBytes.
template <int kBlockBytes, class D, class Vector>
HWY_INLINE hn::Vec<D> join_blocks(D d, Vector vector, int first = 0) {
  if constexpr (kVectorBytes<D> <= kBlockBytes) {
    return vector(d, first);
  } else {
    const hn::Half<D> half;
    return hn::Combine(
        d, join_blocks<kBlockBytes>(half, vector, first + kVectorBytes<D> / 2 / kBlockBytes),
        join_blocks<kBlockBytes>(half, vector, first));
  }
}

/// Blocks of bfloat16 run along the rows, and each picks a table by its scale, so nothing is
/// divided.
struct Nvfp4Kernel {
  static constexpr int kBytes = 2;
  static constexpr int kBits = 4;

  HWY_INLINE ByteVec operator()(const uint8_t* from, uint64_t place) const {
    const auto of_half = [&](int j, const uint32_t* by_scale) HWY_ATTR {
      const uint32_t* first = scales + place / 16 + j * kByteLanes / 32;
      return join_blocks<32>(hn::ScalableTag<uint32_t>(), [&](auto d, int block) HWY_ATTR {
        return hn::Set(d, by_scale[first[block]]);
      });
    };
    auto planes = PlanePair::split<Order::plain>([&](int j) HWY_ATTR {
      const HalfVec value = hn::BitCast(Halves(), hn::LoadU(Bytes(), from + j * kByteLanes));
      return hn::Add(hn::IfThenZeroElse(hn::Eq(value, hn::Set(Halves(), 0x8000)), value),
                     hn::BitCast(Halves(), of_half(j, tables->to_binade)));
    });

    // Word j of each 16 bytes holds the entries for that word of the planes.
    const auto two_words = [&](int j) HWY_ATTR {
      return hn::BitCast(hn::ScalableTag<uint64_t>(),
                         hn::OddEven(of_half(j + 1, tables->entries), of_half(j, tables->entries)));
    };
    const ByteVec entries = hn::BitCast(Bytes(), hn::OddEven(two_words(2), two_words(0)));
    const ByteVec own_word = hn::And(hn::Iota(Bytes(), 0), hn::Set(Bytes(), 12));
    planes.lower<7>(hn::TableLookupBytes(entries, hn::Or(own_word, hn::Set(Bytes(), 3))));

    return words_in_order(planes.encode([&](const Planes& values) HWY_ATTR {
      const auto by_binade = [&](const uint8_t* table) HWY_ATTR {
        return hn::TableLookupBytes(hn::LoadDup128(Bytes(), table), values.binade);
      };
      const ByteVec entry =
          hn::TableLookupBytesOr0(entries, hn::Or(by_binade(Nvfp4Tables::kEntries), own_word));
      return hn::Add(by_binade(Nvfp4Tables::kTopCodes), greater(entry, values.mantissa));
    }));
  }

  const Nvfp4Tables* tables;
  const uint32_t* scales;
};

/// Blocks run along the rows, and each picks a table by its base scale, so nothing is multiplied.
/// Values are loaded so that the planes are in order: 4 bytes are a group of 8, and 2 a group of 4.
template <DType kDType>
struct Hif4Kernel {
  static constexpr int kBytes = kFloatBytes<kDType>;
  static constexpr int kBits = 4;
  static constexpr Order kOrder = kDType == DType::bfloat16 ? Order::plain : Order::mixed;

  HWY_INLINE ByteVec operator()(const uint8_t* from, uint64_t place) const {
    auto planes = PlanePair::split<kOrder>([&](int j) HWY_ATTR {
      if constexpr (kDType == DType::bfloat16) return load_blocks(Halves(), from + 16 * j, 64);
      const auto fours = [&](int first) HWY_ATTR {
        return hn::BitCast(Ints(), join_blocks<16>(Floats(), [&](auto d, int block) HWY_ATTR {
                             return load_floats<kDType>(d, from + (32 * block + first) * kBytes);
                           }));
      };
      return rounded_high_halves(fours(8 * j), fours(8 * j + 4));
    });
    uint32_t* word = words + place / 64;
    const auto row = [&](auto of) HWY_ATTR {
      return join_blocks<32>(Bytes(), [&](auto d, int block) HWY_ATTR {
        return hn::LoadDup128(d, of(tables[word[block] % 4]));
      });
    };
    planes.template lower<15>(join_blocks<32>(Bytes(), [&](auto d, int block) HWY_ATTR {
      const uint32_t byte = word[block] & 0xFF;
      return hn::Set(d, tables[byte % 4].codes.origin / 128 + byte / 4 - kHif4UnitByte / 4);
    }));

    const ByteVec limit = row([](const Hif4Table& t) { return t.undoubled_binade; });
    const ByteVec mantissa = row([](const Hif4Table& t) { return t.undoubled_mantissa; });
    const ByteVec level =
        hn::Max(hn::Sub(planes.even.binade, greater(planes.even.mantissa, mantissa)),
                hn::Sub(planes.odd.binade, greater(planes.odd.mantissa, mantissa)));
    const auto [eights, eight_bits] = none_above<uint32_t>(level, limit);
    const auto [fours, four_bits] = none_above<uint16_t>(level, hn::Add(limit, eights));
    planes.lower(hn::Add(hn::Add(eights, fours), hn::Set(Bytes(), 2)));

    const ByteVec codes = planes.template encode<3>(
        row([](const Hif4Table& t) { return t.codes.starts; }), [&](int i) HWY_ATTR {
          return row([i](const Hif4Table& t) { return t.codes.thresholds[i]; });
        });
    const int skipped = kByteLanes < 32 ? place % 64 : 0;
    for (int block = 0; block < std::max(kByteLanes / 32, 1); ++block) {
      word[block] |= (eight_bits >> 8 * block & 0xFF) << (8 + skipped / 8) |
                     (four_bits >> 16 * block) << (16 + skipped / 4);
    }
    return codes;
  }

  struct Groups {
    ByteVec none;     ///< -1 throughout each group that has no such byte.
    uint32_t others;  ///< A bit for each that has.
  };

  template <class Group>
  static HWY_INLINE Groups none_above(ByteVec level, ByteVec limit) {
    const hn::ScalableTag<Group> d;
    const auto none = hn::Eq(hn::BitCast(d, greater(level, limit)), hn::Zero(d));
    uint8_t bits[8] = {};
    if constexpr (sizeof(Group) == 2 && kByteLanes == 32) {
      // Highway would use pext, which takes hundreds of cycles before Zen 3.
      const hn::Rebind<int8_t, decltype(d)> bytes;
      const auto narrow = hn::DemoteTo(
          bytes, hn::BitCast(hn::RebindToSigned<decltype(d)>(), hn::VecFromMask(d, none)));
      hn::StoreMaskBits(bytes, hn::MaskFromVec(narrow), bits);
    } else {
      hn::StoreMaskBits(d, none, bits);
    }
    return {hn::BitCast(Bytes(), hn::VecFromMask(d, none)),
            load<uint32_t>(bits) ^ (~0U >> (32 - hn::MaxLanes(d)))};
  }

  const Hif4Table* tables;
  uint32_t* words;  ///< They get their doubling bits.
};

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
