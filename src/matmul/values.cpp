// Packed panels (packed.h) to floating-point panels (kernels/run_kernel.h), lane for lane.

#include "matmul/values.h"

#include <algorithm>
#include <limits>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/values.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/readers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

template <class Reader, bool kPairs>
void expand(const Matrix& kind, const PackedPanels& packed, int depth, void* to) {
  constexpr int kLines = kPairs ? 4 : 8;
  const PackedPanels from = packed;  // a copy, which the stores cannot alias
  const Reader reader(kind);
  for (int64_t block = 0; depth > 0; ++block, depth -= kBlock) {
    for (int lane = 0; lane < kPanelRows; lane += kRowLanes) {
      const BlockLanes at{from, block, lane};
      const FloatVec scale = block_scale<kPairs, Reader>(at);
      float* out = static_cast<float*>(to) + block * kGroups * kLines * kPanelRows + lane;
      for (int group = 0; group < kGroups && 8 * group < depth;
           ++group, out += kLines * kPanelRows) {
        FloatVec lines[kLines];
        read_lines<kPairs>(reader, at, group, scale, lines);
        NIBBLAS_UNROLL
        for (int i = 0; i < kLines; ++i) hn::Store(lines[i], Floats(), out + i * kPanelRows);
      }
    }
  }
}

using Doubles = hn::ScalableTag<double>;
using DoubleVec = hn::Vec<Doubles>;
constexpr int kDoubleLanes = kRowLanes / 2;

HWY_INLINE DoubleVec widen_half(FloatVec v, int half) {
  const hn::Half<Floats> d;
  return hn::PromoteTo(Doubles(), half == 0 ? hn::LowerHalf(d, v) : hn::UpperHalf(d, v));
}

/// One less than the bits of a number that is at most the lowest set bit, so zero is the largest.
HWY_INLINE WordVec below_lowest_bit(FloatVec v) {
  const WordVec bits = as_words(hn::Abs(v));
  const WordVec rest = hn::And(bits, hn::Sub(bits, splat(1)));
  return hn::Sub(as_words(hn::Sub(as_floats(bits), as_floats(rest))), splat(1));
}

template <class Reader>
void expand_doubles(const Matrix& kind, const PackedPanels& packed, int blocks, double* to,
                    RowSizes& sizes) {
  const Doubles d;
  const PackedPanels from = packed;
  const Reader reader(kind);
  for (int64_t block = 0; block < blocks; ++block) {
    for (int lane = 0; lane < kPanelRows; lane += kRowLanes) {
      const BlockLanes at{from, block, lane};
      // Byte 0 means 2^-127. A void block gets that too, and has only zeros.
      const FloatVec scale =
          hn::Max(Reader::kMx ? at.mx_scale() : hn::Set(Floats(), 1), hn::Set(Floats(), 0x1p-127F));
      const DoubleVec scales[] = {widen_half(scale, 0), widen_half(scale, 1)};
      DoubleVec squares[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      WordVec unit = splat(kFloat32Infinity - 1);
      double* out = to + block * kBlock * kPanelRows + lane;
      for (int group = 0; group < kGroups; ++group, out += 8 * kPanelRows) {
        FloatVec values[8];
        reader.floats(at, group, values);
        NIBBLAS_UNROLL
        for (int i = 0; i < 16; ++i) {
          const DoubleVec wide = widen_half(values[i / 2], i % 2);
          const DoubleVec value = Reader::kMx ? hn::Mul(wide, scales[i % 2]) : wide;
          hn::Store(value, d, out + i / 2 * kPanelRows + i % 2 * kDoubleLanes);
          squares[i % 4] = hn::MulAdd(value, value, squares[i % 4]);
          if (i % 2 == 0) unit = hn::Min(unit, below_lowest_bit(values[i / 2]));
        }
      }

      const FloatVec units = as_floats(hn::Add(unit, splat(1)));
      NIBBLAS_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int row = lane + half * kDoubleLanes;
        const DoubleVec scaled = hn::Mul(widen_half(units, half), scales[half]);
        hn::StoreU(hn::Min(hn::LoadU(d, sizes.unit + row), scaled), d, sizes.unit + row);
        const DoubleVec sum = hn::Add(squares[half], squares[half + 2]);
        hn::StoreU(hn::Add(hn::LoadU(d, sizes.squares + row), sum), d, sizes.squares + row);
      }
    }
  }
}

ExpandValues value_expander(const Matrix& kind, DType type) {
  return with_reader(kind, [&]<class Reader>(std::type_identity<Reader>) -> ExpandValues {
    return type == DType::bfloat16 ? expand<Reader, kFeedsBfloat16<Reader>> : expand<Reader, false>;
  });
}

ExpandDoubles double_expander(const Matrix& kind) {
  return with_reader(kind, []<class Reader>(std::type_identity<Reader>) -> ExpandDoubles {
    return expand_doubles<Reader>;
  });
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

void RowSizes::clear() {
  std::ranges::fill(squares, 0);
  std::ranges::fill(unit, std::numeric_limits<double>::infinity());
}

ExpandValues value_expander(Isa isa, const Matrix& kind, DType type) {
  return NIBBLAS_DISPATCH(isa, value_expander)(kind, type);
}

ExpandDoubles double_expander(Isa isa, const Matrix& kind) {
  return NIBBLAS_DISPATCH(isa, double_expander)(kind);
}

}  // namespace nibblas
#endif
