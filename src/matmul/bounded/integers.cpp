// Packed panels (packed.h) to int8 panels (kernels/run_kernel.h), lane for lane. Each format's
// reader gives two lines for a group of 8 values, as bytes raised by the format's largest integer.

#include "matmul/bounded/integers.h"

#include "matmul/exact/tiers.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/bounded/integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/readers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using ByteVec = hn::Vec<Bytes>;
constexpr Bytes d8;
constexpr Halves d16;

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

/// From the raised bytes of a run, summed into the two halves of each lane.
template <int kRun>
HWY_INLINE WordVec correction(const IntegerExpander& a, WordVec halves) {
  if (a.paired) {
    const auto sums = hn::Sub(hn::Set(d16, kRun / 2 * a.largest), hn::BitCast(d16, halves));
    return as_words(hn::Mul(sums, hn::Set(d16, a.b_raised_by)));
  }
  const WordVec sum = hn::Add(hn::And(halves, splat(0xFFFF)), hn::ShiftRight<16>(halves));
  return hn::Mul(hn::Sub(splat(kRun * a.largest), sum), splat(a.b_raised_by));
}

template <Codes kCodes, int kRun, Side kSide>
void expand(const IntegerExpander& shared, const PackedPanels& packed, int blocks, uint32_t* to) {
  constexpr int kLines = kRun / 4;
  constexpr int kRuns = kBlock / kRun;
  constexpr bool kLowers = kSide == Side::left || !HWY_ARCH_X86;
  const IntegerExpander expander = shared;  // copies, which the stores cannot alias
  const PackedPanels from = packed;
  const ByteVec table = hn::LoadDup128(d8, expander.table);
  for (int64_t run = 0; run < blocks * kRuns; ++run, to += (kLines + 2) * kPanelRows) {
    const int part = static_cast<int>(run & (kRuns - 1));
    for (int lane = 0; lane < kPanelRows; lane += kRowLanes) {
      const BlockLanes at{from, run >> (kRuns - 1), lane};
      WordVec halves = hn::Zero(Words());
      NIBBLAS_UNROLL
      for (int group = 0; group < kLines / 2; ++group) {
        ByteVec lines[2];
        read_raised<kCodes>(at, part * 2 + group, table, lines);
        NIBBLAS_UNROLL
        for (int i = 0; i < 2; ++i) {
          const ByteVec line =
              kLowers ? hn::Sub(lines[i], hn::Set(d8, expander.lowered_by)) : lines[i];
          hn::Store(as_words(line), Words(), to + (2 * group + i) * kPanelRows + lane);
          const WordVec odd = as_words(hn::ShiftRight<8>(hn::BitCast(d16, lines[i])));
          halves = hn::Add(halves, hn::Add(hn::And(as_words(lines[i]), splat(0x00FF00FF)), odd));
        }
      }
      const FloatVec scale = kCodes == Codes::nvfp4  ? at.nvfp4_scale(part)
                             : kCodes == Codes::hif4 ? at.hif4_base()
                                                     : at.mx_scale();
      uint32_t* terms = to + kLines * kPanelRows + lane;
      hn::Store(as_words(hn::Mul(scale, hn::Set(Floats(), expander.unit))), Words(), terms);
      if constexpr (kSide == Side::left) {
        hn::Store(correction<kRun>(expander, halves), Words(), terms + kPanelRows);
      }
    }
  }
}

template <int kRun, Side kSide>
auto expand_for(const Matrix& kind) {
  return kind.has_scales(DType::e4m3) ? expand<Codes::nvfp4, 16, kSide>
         : kind.dtype == DType::hif4  ? expand<Codes::hif4, kRun, kSide>
         : kind.dtype == DType::int8  ? expand<Codes::int8, kRun, kSide>
         : kind.dtype == DType::e2m3  ? expand<Codes::e2m3, kRun, kSide>
                                      : expand<Codes::mxfp4, kRun, kSide>;
}

auto choose_expand(const Matrix& kind, int run, Side side) {
  if (run == 16) {
    return side == Side::left ? expand_for<16, Side::left>(kind)
                              : expand_for<16, Side::right>(kind);
  }
  return side == Side::left ? expand_for<32, Side::left>(kind) : expand_for<32, Side::right>(kind);
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

int largest_int8(const Matrix& kind) {
  switch (kind.dtype) {
    case DType::e2m1: return largest_integer(kE2M1);
    case DType::e1m2: return largest_integer(kE1M2);
    case DType::hif4: return 4 * largest_integer(kE1M2);
    case DType::e2m3: return largest_integer(kE2M3);
    case DType::int8: return 128;
    default: return 0;
  }
}

int IntegerExpander::run_length(const Matrix& a, const Matrix& b) {
  return std::min({kBlock, a.format->block_size, b.format->block_size});
}

IntegerExpander::IntegerExpander(Isa isa, const ExactKernel& dot, const Matrix& a, const Matrix& b,
                                 Side side)
    : b_raised_by(dot.a_bias != 0 ? largest_int8(b) : 0), paired(dot.paired) {
  const Matrix& kind = side == Side::left ? a : b;
  const Minifloat& element = kind.format->element;
  largest = largest_int8(kind);
  lowered_by = side == Side::left ? largest : largest - b_raised_by;
  unit = static_cast<float>(power_of_two(element.unit_exponent()));
  std::ranges::copy(raised_integers(element), table);
  expand_ = NIBBLAS_DISPATCH(isa, choose_expand)(kind, run_length(a, b), side);
}

}  // namespace nibblas
#endif
