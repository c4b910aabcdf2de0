// Packed panels (packed.h) to int8 panels (kernels/run_kernel.h), lane for lane.

#include "matmul/bounded/integers.h"

#include "matmul/compute.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/bounded/integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/bounded/integer_readers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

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
void expand(const IntegerExpander& shared, const PackedPanels& packed, int depth, uint32_t* to) {
  constexpr int kLines = kRun / 4;
  constexpr bool kLowers = kSide == Side::left || !HWY_ARCH_X86;
  const IntegerExpander expander = shared;  // copies, which the stores cannot alias
  const PackedPanels from = packed;
  const ByteVec table = hn::LoadDup128(d8, expander.table);
  const auto blocks = static_cast<int>(ceil_div(depth, kBlock));
  for (int64_t k = 0; k < depth; k += kRun, to += (kLines + 2) * kPanelRows) {
    const int half = kRun == 16 ? static_cast<int>(k >> 4 & 1) : 0;
    for (int lane = 0; lane < kPanelRows; lane += kRowLanes) {
      const BlockLanes at{from, k >> 5, lane};
      WordVec halves = hn::Zero(Words());
      NIBBLAS_UNROLL
      for (int group = 0; group < kLines / 2; ++group) {
        ByteVec lines[2];
        read_run<kCodes>(at, 2 * half + group, blocks, table, lines);
        NIBBLAS_UNROLL
        for (int i = 0; i < 2; ++i) {
          const ByteVec line =
              kLowers ? hn::Sub(lines[i], hn::Set(d8, expander.lowered_by)) : lines[i];
          hn::Store(as_words(line), Words(), to + (2 * group + i) * kPanelRows + lane);
          const WordVec odd = as_words(hn::ShiftRight<8>(hn::BitCast(d16, lines[i])));
          halves = hn::Add(halves, hn::Add(hn::And(as_words(lines[i]), splat(0x00FF00FF)), odd));
        }
      }
      constexpr uint32_t kBias = kRun == kBlock && kSide == Side::left ? bits_of(1.0F) : 0;
      const WordVec scale = as_words(run_scale<kCodes>(at, half, expander.unit));
      uint32_t* terms = to + kLines * kPanelRows + lane;
      hn::Store(hn::Sub(scale, splat(kBias)), Words(), terms);
      if constexpr (kSide == Side::left) {
        hn::Store(correction<kRun>(expander, halves), Words(), terms + kPanelRows);
      }
    }
  }
}

auto choose_expand(const Matrix& kind, int run, Side side) {
  return with_codes(kind, run, [&]<Codes kCodes, int kRun>() {
    return side == Side::left ? expand<kCodes, kRun, Side::left>
                              : expand<kCodes, kRun, Side::right>;
  });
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

IntegerExpander::IntegerExpander(Isa isa, const ExactKernel& dot, const Matrix& a, const Matrix& b,
                                 Side side)
    : b_raised_by(dot.a_bias != 0 ? largest_int8(b) : 0), paired(dot.paired) {
  const Matrix& kind = side == Side::left ? a : b;
  const Minifloat& element = kind.format->element;
  largest = largest_int8(kind);
  lowered_by = side == Side::left ? largest : largest - b_raised_by;
  unit = static_cast<float>(power_of_two(element.unit_exponent()));
  std::ranges::copy(raised_integers(element), table);
  expand_ = NIBBLAS_DISPATCH(isa, choose_expand)(kind, run_length(isa, Compute::int8, a, b), side);
}

}  // namespace nibblas
#endif
