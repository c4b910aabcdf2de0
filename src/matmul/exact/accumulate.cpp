// Sums are [16][48] doubles. Each term is an integer times a power of two within 2^±270, so
// products are exact, fused or not, and neither they nor their squares leave float64's range.

#include "matmul/exact/accumulate.h"

#include "simd/dispatch.h"
#include "simd/unroll.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/exact/accumulate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using V = hn::Vec<Doubles>;
constexpr Doubles d;
constexpr hn::Rebind<int32_t, Doubles> d32;
constexpr hn::Rebind<float, Doubles> df;
constexpr int kLanes = hn::MaxLanes(d);

/// 2^(byte + exponent) for one vector of scale bytes.
HWY_INLINE V powers_of_two(const uint8_t* bytes, int exponent) {
  const hn::RebindToUnsigned<Doubles> du;
  const auto words = hn::PromoteTo(hn::Rebind<uint32_t, Doubles>(),
                                   hn::LoadU(hn::Rebind<uint8_t, Doubles>(), bytes));
  const auto biased = hn::Add(hn::PromoteTo(du, words), hn::Set(du, 1023 + exponent));
  return hn::BitCast(d, hn::ShiftLeft<52>(biased));
}

/// kBlocks is known here so that a column's powers of two stay in registers down the rows.
template <int kBlocks, bool kStart, bool kBounded, bool kRounds = false>
void add_blocks(const ScaledDots terms, const MicroSums to, float* out, int64_t pitch) {
  constexpr int kVectors = 2;
  HWY_ALIGN double a_powers[kBlocks * kPanelRows];
  for (int i = 0; i < kBlocks * kPanelRows; i += kLanes) {
    hn::Store(powers_of_two(terms.a_scales + i, terms.exponent), d, a_powers + i);
  }
  for (int column = 0; column < to.panels * kPanelRows; column += kVectors * kLanes) {
    const uint8_t* b_scales = terms.b_scales[column / kPanelRows] + column % kPanelRows;
    V b_powers[kBlocks][kVectors];
    NIBBLAS_UNROLL
    for (int i = 0; i < kBlocks * kVectors; ++i) {
      b_powers[i / kVectors][i % kVectors] =
          powers_of_two(b_scales + i / kVectors * kPanelRows + i % kVectors * kLanes, 0);
    }
    for (int64_t row = 0; row < to.rows; ++row) {
      NIBBLAS_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const int64_t at = row * kMicroColumns + column + vector * kLanes;
        V sum = kStart ? hn::Zero(d) : hn::Load(d, to.sums + at);
        V squares = kBounded && !kStart ? hn::Load(d, to.squares + at) : hn::Zero(d);
        NIBBLAS_UNROLL
        for (int block = 0; block < kBlocks; ++block) {
          const V dot = hn::PromoteTo(d, hn::Load(d32, terms.dots + block * kMicroElements + at));
          sum = hn::MulAdd(hn::Mul(dot, b_powers[block][vector]),
                           hn::Set(d, a_powers[block * kPanelRows + row]), sum);
          squares = hn::MulAdd(sum, sum, squares);
        }
        if constexpr (kRounds) {
          hn::Store(hn::DemoteTo(df, sum), df, out + row * pitch + column + vector * kLanes);
        } else {
          hn::Store(sum, d, to.sums + at);
        }
        if constexpr (kBounded) hn::Store(squares, d, to.squares + at);
      }
    }
  }
}

template <int kBlocks, bool kBounded>
void add_blocks(const ScaledDots& terms, bool start, const MicroSums& to) {
  (start ? add_blocks<kBlocks, true, kBounded> : add_blocks<kBlocks, false, kBounded>)(terms, to,
                                                                                       nullptr, 0);
}

void add_and_round(const ScaledDots& terms, bool start, const MicroSums& from, float* out,
                   int64_t pitch) {
  (start ? add_blocks<1, true, false, true> : add_blocks<1, false, false, true>)(terms, from, out,
                                                                                 pitch);
}

void accumulate(const ScaledDots& terms, bool start, const MicroSums& to) {
  if (to.squares == nullptr) return add_blocks<1, false>(terms, start, to);
  if (terms.blocks == kWideBlocks) return add_blocks<kWideBlocks, true>(terms, start, to);
  ScaledDots one = terms;
  for (int block = 0; block < terms.blocks; ++block) {
    add_blocks<1, true>(one, start && block == 0, to);
    one.dots += kMicroElements;
    one.a_scales += kPanelRows;
    for (int panel = 0; panel < to.panels; ++panel) one.b_scales[panel] += kPanelRows;
  }
}

void round_to_float(const MicroSums from, float* to, int64_t pitch) {
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t panel = 0; panel < from.panels; ++panel) {
      NIBBLAS_UNROLL
      for (int lane = 0; lane < kPanelRows; lane += kLanes) {
        const int64_t column = panel * kPanelRows + lane;
        const V sum = hn::Load(d, from.sums + row * kMicroColumns + column);
        hn::Store(hn::DemoteTo(df, sum), df, to + row * pitch + column);
      }
    }
  }
}

// Each addition errs by at most 2^-53 of its result, and n results whose squares add up to S add
// up to at most sqrt(n S). Taking four times that covers the rounding of the bound itself.
void find_open_sums(const MicroSums& from, double additions,
                    uint16_t (&open)[kMicroPanels][kPanelRows]) {
  const V factor = hn::Set(d, additions * 0x1p-102);
  for (int row = 0; row < from.rows; ++row) {
    for (int column = 0; column < from.panels * kPanelRows; column += kLanes) {
      const int at = row * kMicroColumns + column;
      const V sum = hn::Load(d, from.sums + at);
      const V error = hn::Sqrt(hn::Mul(hn::Load(d, from.squares + at), factor));
      const auto low = hn::BitCast(d32, hn::DemoteTo(df, hn::Sub(sum, error)));
      const auto high = hn::BitCast(d32, hn::DemoteTo(df, hn::Add(sum, error)));
      uint8_t bits[8];
      hn::StoreMaskBits(d32, hn::Ne(low, high), bits);
      open[column / kPanelRows][row] |= bits[0] << column % kPanelRows;
    }
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void accumulate(Isa isa, const ScaledDots& terms, bool start, const MicroSums& to) {
  NIBBLAS_DISPATCH(isa, accumulate)(terms, start, to);
}

void add_and_round(Isa isa, const ScaledDots& terms, bool start, const MicroSums& from, float* out,
                   int64_t pitch) {
  NIBBLAS_DISPATCH(isa, add_and_round)(terms, start, from, out, pitch);
}

void round_to_float(Isa isa, const MicroSums& from, float* to, int64_t pitch) {
  NIBBLAS_DISPATCH(isa, round_to_float)(from, to, pitch);
}

void find_open_sums(Isa isa, const MicroSums& from, double additions,
                    uint16_t (&open)[kMicroPanels][kPanelRows]) {
  NIBBLAS_DISPATCH(isa, find_open_sums)(from, additions, open);
}

}  // namespace nibblas
#endif
