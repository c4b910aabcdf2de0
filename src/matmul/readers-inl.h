// Decodes packed panels (packed.h) in registers. A 32-bit lane is one row throughout.
//
// A block is read in four groups of 8 values, as float32 or as four vectors of bfloat16 pairs, in
// which vector j holds values j and j + 4. Every value comes with all of its scale, except for an
// MX block's power of two, which the caller applies where that is cheapest.

#if defined(NIBBLAS_MATMUL_READERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_MATMUL_READERS_INL_H
#undef NIBBLAS_MATMUL_READERS_INL_H
#else
#define NIBBLAS_MATMUL_READERS_INL_H
#endif

#include <hwy/highway.h>

#include "formats/code_table.h"
#include "matmul/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

/// Gives a reader of pairs its floats.
template <class Reader>
struct ReadsPairs {
  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    WordVec pairs[4];
    static_cast<const Reader&>(*this).pairs(at, group, pairs);
    NIBBLAS_UNROLL
    for (int i = 0; i < 8; ++i) to[i] = i < 4 ? first_of(pairs[i]) : second_of(pairs[i - 4]);
  }
};

/// Gives a reader of floats its pairs, which are only used where bfloat16 holds the values.
template <class Reader>
struct ReadsFloats {
  HWY_INLINE void pairs(const BlockLanes& at, int group, WordVec (&to)[4]) const {
    FloatVec values[8];
    static_cast<const Reader&>(*this).floats(at, group, values);
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) to[i] = pair_of(values[i], values[i + 4]);
  }
};

class NibbleReader : public ReadsPairs<NibbleReader> {
 public:
  static constexpr bool kMx = true;

#if HWY_TARGET == HWY_AVX3
  explicit NibbleReader(const Matrix& kind)
      : table_(_mm512_loadu_si512(code_table(kind.dtype).bfloat16)) {
    const auto is_not_zero = _mm512_test_epi16_mask(table_, _mm512_set1_epi16(0x7FFF));
    raised_ = _mm512_maskz_add_epi16(is_not_zero, table_, _mm512_set1_epi16(kRaise << 7));
  }

  HWY_INLINE void pairs(const BlockLanes& at, int group, WordVec (&to)[4]) const {
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) to[i] = WordVec{look_up(table_, at.line<4>(group), i)};
  }

  // A block's scale is one subtraction from the exponents of values that start 2^kRaise too large.
  // It saturates, so zero stays zero. Only extreme rows have scales that this gets wrong.

  template <bool kPairs>
  static HWY_INLINE WordVec lowering(const BlockLanes& at) {
    const WordVec steps =
        as_words(hn::SaturatedSub(hn::BitCast(Halves(), splat(kE8M0Bias + kRaise)),
                                  hn::BitCast(Halves(), at.scale_bytes(at.block))));
    const WordVec high = hn::ShiftLeft<23>(steps);
    return kPairs ? hn::Or(high, hn::ShiftLeft<7>(steps)) : high;
  }

  template <bool kPairs>
  HWY_INLINE void scaled(const BlockLanes& at, int group, WordVec lowering,
                         FloatVec (&to)[kPairs ? 4 : 8]) const {
    const __m512i floats =
        _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm512_castsi512_si256(raised_)), 16);
    const WordVec codes = at.line<4>(group);
    NIBBLAS_UNROLL
    for (int i = 0; i < (kPairs ? 4 : 8); ++i) {
      const __m512i values =
          kPairs ? look_up(raised_, codes, i)
                 : _mm512_permutexvar_epi32(_mm512_srli_epi32(codes.raw, 4 * i), floats);
      to[i] = as_floats(WordVec{_mm512_subs_epu16(values, lowering.raw)});
    }
  }

 private:
  static constexpr int kRaise = 60;

  // The lookup reads five bits, and the table repeats after 16 codes.
  static HWY_INLINE __m512i look_up(__m512i table, WordVec codes, int nibble) {
    return _mm512_permutexvar_epi16(_mm512_srli_epi32(codes.raw, 4 * nibble), table);
  }

  __m512i table_;
  __m512i raised_;
#else
  explicit NibbleReader(const Matrix& kind)
      : table_(code_table(kind.dtype).low, code_table(kind.dtype).high) {}

  // The bytes are first put where interleaving the two lookups brings them back to their own lane.
  HWY_INLINE void pairs(const BlockLanes& at, int group, WordVec (&to)[4]) const {
    HWY_ALIGN static constexpr uint8_t kOrder[] = {0, 2, 4, 6, 8, 10, 12, 14,
                                                   1, 3, 5, 7, 9, 11, 13, 15};
    const Bytes d;
    const WordVec codes = as_words(
        hn::TableLookupBytes(hn::BitCast(d, at.line<4>(group)), hn::LoadDup128(d, kOrder)));
    NIBBLAS_UNROLL
    for (int i = 0; i < 2; ++i) {
      const auto low = look_up_nibbles(table_.low, codes, i == 1);
      const auto high = look_up_nibbles(table_.high, codes, i == 1);
      to[i] = as_words(hn::InterleaveLower(d, low, high));
      to[i + 2] = as_words(hn::InterleaveUpper(d, low, high));
    }
  }

 private:
  SmallCodeTable table_;
#endif
};

class Nvfp4Reader : public ReadsFloats<Nvfp4Reader> {
 public:
  static constexpr bool kMx = false;
  explicit Nvfp4Reader(const Matrix& kind) : codes_(kind) {}

  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    codes_.floats(at, group, to);
    const FloatVec scale = at.nvfp4_scale(group / 2);
    NIBBLAS_UNROLL
    for (FloatVec& value : to) value = hn::Mul(value, scale);
  }

 private:
  NibbleReader codes_;
};

class Hif4Reader : public ReadsFloats<Hif4Reader> {
 public:
  static constexpr bool kMx = false;
  explicit Hif4Reader(const Matrix& kind) : codes_(kind) {}

  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    codes_.floats(at, group, to);
    const WordVec scales = hn::Add(pair_of(at.hif4_base(), at.hif4_base()),
                                   hn::ShiftLeft<7>(at.hif4_doublings(group)));
    NIBBLAS_UNROLL
    for (int i = 0; i < 8; ++i)
      to[i] = hn::Mul(to[i], i < 4 ? first_of(scales) : second_of(scales));
  }

 private:
  NibbleReader codes_;
};

/// For the 6-bit and 8-bit floating-point codes.
class MinifloatReader : public ReadsPairs<MinifloatReader> {
 public:
  static constexpr bool kMx = true;
  explicit MinifloatReader(const Matrix& kind)
      : table_(code_table(kind.dtype).low, code_table(kind.dtype).high),
        type_(kind.format->element) {}

  HWY_INLINE void pairs(const BlockLanes& at, int group, WordVec (&to)[4]) const {
    const WordVec first = at.line<8>(2 * group);
    const WordVec second = at.line<8>(2 * group + 1);
    const WordVec halves[] = {join_halves(first, hn::ShiftLeft<16>(second)),
                              join_halves(hn::ShiftRight<16>(first), second)};
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto codes = hn::BitCast(Halves(), halves[i / 2]);
      to[i] = as_words(
          decode_to_bfloat16(type_, table_, i % 2 == 0 ? codes : hn::ShiftRight<8>(codes)));
    }
  }

 private:
  SmallCodeTable table_;
  Minifloat type_;
};

struct Int8Reader : ReadsFloats<Int8Reader> {
  static constexpr bool kMx = true;
  explicit Int8Reader(const Matrix&) {}

  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    NIBBLAS_UNROLL
    for (int i = 0; i < 8; ++i) {
      const WordVec top = hn::And(hn::ShiftLeftSame(at.line<8>(2 * group + i / 4), 24 - i % 4 * 8),
                                  splat(0xFF000000));
      to[i] =
          hn::Mul(hn::ConvertTo(Floats(), hn::BitCast(Ints(), top)), hn::Set(Floats(), 0x1p-30F));
    }
  }
};

struct Bfloat16Reader : ReadsPairs<Bfloat16Reader> {
  static constexpr bool kMx = false;
  explicit Bfloat16Reader(const Matrix&) {}

  HWY_INLINE void pairs(const BlockLanes& at, int group, WordVec (&to)[4]) const {
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) to[i] = at.line<16>(4 * group + i);
  }
};

struct Float16Reader : ReadsFloats<Float16Reader> {
  static constexpr bool kMx = false;
  explicit Float16Reader(const Matrix&) {}

  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    constexpr int kHalf = 2 * kRowLanes;
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto* line = reinterpret_cast<const uint8_t*>(
          at.panel.lines() + (at.block * 16 + 4 * group + i) * kPanelRows + at.lane);
      const FloatVec low = load_floats<DType::float16>(Floats(), line);
      const FloatVec high = load_floats<DType::float16>(Floats(), line + kHalf);
      to[i] = hn::ConcatEven(Floats(), high, low);
      to[i + 4] = hn::ConcatOdd(Floats(), high, low);
    }
  }
};

struct Float32Reader : ReadsFloats<Float32Reader> {
  static constexpr bool kMx = false;
  explicit Float32Reader(const Matrix&) {}

  HWY_INLINE void floats(const BlockLanes& at, int group, FloatVec (&to)[8]) const {
    NIBBLAS_UNROLL
    for (int i = 0; i < 8; ++i) to[i] = as_floats(at.line<32>(8 * group + i));
  }
};

template <class Reader>
inline constexpr bool kScalesItself =
    HWY_TARGET == HWY_AVX3 && std::is_same_v<Reader, NibbleReader>;

/// What read_lines() needs of a block's MX scale.
template <bool kPairs, class Reader>
HWY_INLINE FloatVec block_scale(const BlockLanes& at) {
  if constexpr (kScalesItself<Reader>) {
    return as_floats(Reader::template lowering<kPairs>(at));
  } else {
    return Reader::kMx ? at.mx_scale() : hn::Zero(Floats());
  }
}

/// One group as lines of the float32 or the bfloat16 layout, with all its scale.
template <bool kPairs, class Reader>
HWY_INLINE void read_lines(const Reader& reader, const BlockLanes& at, int group, FloatVec mx_scale,
                           FloatVec (&to)[kPairs ? 4 : 8]) {
  if constexpr (kScalesItself<Reader>) {
    reader.template scaled<kPairs>(at, group, as_words(mx_scale), to);
  } else if constexpr (kPairs && !Reader::kMx) {
    WordVec pairs[4];
    reader.pairs(at, group, pairs);
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) to[i] = as_floats(pairs[i]);
  } else {
    FloatVec values[8];
    reader.floats(at, group, values);
    const auto value = [&](int i) HWY_ATTR {
      return Reader::kMx ? hn::Mul(values[i], mx_scale) : values[i];
    };
    NIBBLAS_UNROLL
    for (int i = 0; i < (kPairs ? 4 : 8); ++i) {
      to[i] = kPairs ? as_floats(pair_of(value(i), value(i % 4 + 4))) : value(i);
    }
  }
}

/// MXFP4's values without their scale, for a caller that applies it later.
struct UnscaledReader : NibbleReader {
  static constexpr bool kMx = false;
  using NibbleReader::NibbleReader;
};

/// Whether this target has a bfloat16 kernel, and bfloat16 holds the reader's values.
template <class Reader>
inline constexpr bool kFeedsBfloat16 =
    HWY_TARGET == HWY_AVX3 && !std::is_same_v<Reader, Float16Reader> &&
    !std::is_same_v<Reader, Float32Reader>;

/// Returns choose(std::type_identity<the reader of `kind`>()).
template <class Choose>
auto with_reader(const Matrix& kind, Choose choose) {
  switch (kind.dtype) {
    case DType::float32: return choose(std::type_identity<Float32Reader>());
    case DType::float16: return choose(std::type_identity<Float16Reader>());
    case DType::bfloat16: return choose(std::type_identity<Bfloat16Reader>());
    case DType::int8: return choose(std::type_identity<Int8Reader>());
    case DType::hif4: return choose(std::type_identity<Hif4Reader>());
    default: break;
  }
  if (kind.has_scales(DType::e4m3)) return choose(std::type_identity<Nvfp4Reader>());
  if (kind.is_mxfp4()) return choose(std::type_identity<NibbleReader>());
  return choose(std::type_identity<MinifloatReader>());
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
