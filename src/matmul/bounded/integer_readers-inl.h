// Decodes packed panels (packed.h) to integers in registers. Each format gives two lines for a
// group of 8 values, as bytes raised by the format's largest integer.

#if defined(NIBBLAS_MATMUL_INTEGER_READERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_MATMUL_INTEGER_READERS_INL_H
#undef NIBBLAS_MATMUL_INTEGER_READERS_INL_H
#else
#define NIBBLAS_MATMUL_INTEGER_READERS_INL_H
#endif

#include "matmul/exact/tiers.h"
#include "matmul/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

using ByteVec = hn::Vec<Bytes>;
inline constexpr Bytes d8;
inline constexpr Halves d16;

enum class Codes { mxfp4, nvfp4, hif4, e2m3, int8 };

/// Each half of a lane is one group of 4. Multiplying it whole carries nothing between its bytes.
HWY_INLINE void apply_doublings(WordVec doublings, ByteVec (&lines)[2]) {
  HWY_ALIGN static constexpr uint8_t kFactors[16] = {1, 2, 4};
  constexpr int kRaised = largest_integer(kE1M2) * 0x0101;
  const auto index = hn::BitCast(d8, hn::Or(doublings, splat(0x0F000F00)));
  const auto factor = hn::BitCast(d16, hn::TableLookupBytes(hn::LoadDup128(d8, kFactors), index));
  NIBBLAS_UNROLL
  for (ByteVec& line : lines) {
    const auto centred = hn::Sub(hn::BitCast(d16, line), hn::Set(d16, kRaised));
    line = hn::BitCast(d8, hn::Add(hn::Mul(centred, factor), hn::Set(d16, 4 * kRaised)));
  }
}

HWY_INLINE void read_bytes(const BlockLanes& at, int group, ByteVec (&to)[2]) {
  HWY_ALIGN static constexpr uint8_t kEvenFirst[] = {0, 2,  1, 3,  4,  6,  5,  7,
                                                     8, 10, 9, 11, 12, 14, 13, 15};
  const auto sorted = [&](int i) HWY_ATTR {
    return as_words(hn::TableLookupBytes(hn::BitCast(d8, at.line<8>(2 * group + i)),
                                         hn::LoadDup128(d8, kEvenFirst)));
  };
  to[0] = hn::BitCast(d8, join_halves(sorted(0), hn::ShiftLeft<16>(sorted(1))));
  to[1] = hn::BitCast(d8, join_halves(hn::ShiftRight<16>(sorted(0)), sorted(1)));
}

/// The steps between magnitudes are 1 up to code 16, then 2 up to code 24, then 4.
HWY_INLINE ByteVec raise_e2m3(ByteVec codes) {
  const ByteVec code = hn::And(codes, hn::Set(d8, kE2M3.sign_bit() - 1));
  const ByteVec top = hn::SaturatedSub(code, hn::Set(d8, 24));
  const ByteVec size =
      hn::Add(hn::Add(code, hn::SaturatedSub(code, hn::Set(d8, 16))), hn::Add(top, top));
  const ByteVec middle = hn::Set(d8, largest_integer(kE2M3));
  return hn::IfThenElse(hn::TestBit(codes, hn::Set(d8, kE2M3.sign_bit())), hn::Sub(middle, size),
                        hn::Add(middle, size));
}

template <Codes kCodes>
HWY_INLINE void read_raised(const BlockLanes& at, int group, ByteVec table, ByteVec (&to)[2]) {
  if constexpr (kCodes >= Codes::e2m3) {
    read_bytes(at, group, to);
    NIBBLAS_UNROLL
    for (ByteVec& line : to) {
      line = kCodes == Codes::int8 ? hn::Xor(line, hn::Set(d8, 0x80)) : raise_e2m3(line);
    }
  } else {
    to[0] = look_up_nibbles(table, at.line<4>(group), false);
    to[1] = look_up_nibbles(table, at.line<4>(group), true);
    if constexpr (kCodes == Codes::hif4) apply_doublings(at.hif4_doublings(group), to);
  }
}

/// `group` counts from the run's first block. A run of two may lack the second of `blocks`.
template <Codes kCodes>
HWY_INLINE void read_run(const BlockLanes& at, int group, int blocks, ByteVec table,
                         ByteVec (&to)[2]) {
  if (kCodes != Codes::hif4 || group < kGroups) return read_raised<kCodes>(at, group, table, to);
  if (at.block + 1 < blocks) return read_raised<kCodes>(at.moved(1, 0), group - kGroups, table, to);
  to[0] = to[1] = hn::Set(d8, 4 * largest_integer(kE1M2));
}

/// The scale of a run's integers. A power of two is kept to a range in which two of them have a
/// normal product; outside it, the integers are zero or the row is extreme.
template <Codes kCodes>
HWY_INLINE FloatVec run_scale(const BlockLanes& at, int half, float unit) {
  const Floats d;
  if constexpr (kCodes == Codes::nvfp4) return hn::Mul(at.nvfp4_scale(half), hn::Set(d, unit));
  if constexpr (kCodes == Codes::hif4) return hn::Mul(at.hif4_base(), hn::Set(d, unit));
  const WordVec byte =
      hn::Min(hn::Max(at.scale_bytes(at.block), splat(kE8M0Bias - 56)), splat(kE8M0Bias + 62));
  return as_floats(hn::Add(hn::ShiftLeft<23>(byte), splat(bits_of(unit) - bits_of(1.0F))));
}

/// Returns choose.operator()<the codes of `kind`, run>().
template <class Choose>
auto with_codes(const Matrix& kind, int run, Choose choose) {
  const auto with = [&]<Codes kCodes>() {
    return run == 16 ? choose.template operator()<kCodes, 16>()
                     : choose.template operator()<kCodes, 32>();
  };
  if (run == 64) return choose.template operator()<Codes::hif4, 64>();
  if (kind.has_scales(DType::e4m3)) return choose.template operator()<Codes::nvfp4, 16>();
  switch (kind.dtype) {
    case DType::hif4: return with.template operator()<Codes::hif4>();
    case DType::int8: return with.template operator()<Codes::int8>();
    case DType::e2m3: return with.template operator()<Codes::e2m3>();
    default: return with.template operator()<Codes::mxfp4>();
  }
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
