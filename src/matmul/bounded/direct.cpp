// The kernel for decoding: B stays packed (packed.h), and each vector of it is decoded in registers
// and used at once. A is [block][32 or 16 lines][1, 2 or 4 rows].
//
// An MX block's scale multiplies the block's sum instead of each element. That gives the same bits,
// because it is a power of two and nothing in a row that is not extreme overflows or underflows.

#include "matmul/bounded/direct.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/bounded/direct.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/readers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SSSE3

template <class Reader, bool kPairs, int kRows>
class DirectKernel {
 public:
  static void multiply(const uint32_t* a, const Matrix& kind, const PackedPanels& packed,
                       int blocks, float* sums, Prefetch& shared) {
    const PackedPanels b = packed;  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const Reader reader(kind);
    int block = 0;
    for (; block + kTogether <= blocks; block += kTogether) {
      prefetch.step(kTogether);
      add_blocks<kTogether>(a, reader, b, block, sums);
    }
    for (; kTogether > 1 && block < blocks; ++block) {
      prefetch.step();
      add_blocks<1>(a, reader, b, block, sums);
    }
    shared = prefetch;
  }

 private:
  static constexpr int kLines = kPairs ? 4 : 8;
  static constexpr int kVectors = kPanelRows / kRowLanes;
  /// A block's sum is one chain of multiply-adds, so it takes several to hide their latency.
  static constexpr int kTogether = kRows == 1 && kVectors <= 2 ? 2 : 1;

  template <int kBlocks>
  static HWY_INLINE void add_blocks(const uint32_t* a, const Reader& reader, const PackedPanels& b,
                                    int64_t first, float* totals) {
    constexpr int kChains = kBlocks * kVectors;
    FloatVec sums[kChains][kRows];
    NIBBLAS_UNROLL
    for (int i = 0; i < kChains * kRows; ++i) sums[i / kRows][i % kRows] = hn::Zero(Floats());
    _Pragma("GCC unroll 1") for (int group = 0; group < kGroups; ++group) {
      NIBBLAS_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        const BlockLanes at{b, first + chain / kVectors, chain % kVectors * kRowLanes};
        add_group(a + (at.block * kGroups + group) * kLines * kRows, reader, at, group,
                  sums[chain]);
      }
    }
    NIBBLAS_UNROLL
    for (int chain = 0; chain < kChains; ++chain) {
      const BlockLanes at{b, first + chain / kVectors, chain % kVectors * kRowLanes};
      const FloatVec scale = Reader::kMx ? at.mx_scale() : hn::Set(Floats(), 1);
      NIBBLAS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float* total = totals + row * kMicroColumns + at.lane;
        hn::Store(hn::MulAdd(sums[chain][row], scale, hn::Load(Floats(), total)), Floats(), total);
      }
    }
  }

  static HWY_INLINE void add_group(const uint32_t* a, const Reader& reader, const BlockLanes& at,
                                   int group, FloatVec (&sums)[kRows]) {
    std::conditional_t<kPairs, WordVec, FloatVec> lines[kLines];
    if constexpr (kPairs) {
      reader.pairs(at, group, lines);
    } else {
      reader.floats(at, group, lines);
    }
    NIBBLAS_UNROLL
    for (int i = 0; i < kLines * kRows; ++i) {
      FloatVec& sum = sums[i % kRows];
      if constexpr (kPairs) {
        asm("vdpbf16ps %2, %1, %0"
            : "+v"(sum.raw)
            : "v"(splat(a[i]).raw), "v"(lines[i / kRows].raw));
      } else {
        sum = hn::MulAdd(hn::Set(Floats(), load<float>(a + i)), lines[i / kRows], sum);
      }
    }
  }
};

template <class Reader, bool kPairs>
MultiplyDirectly kernel_of_height(int height) {
  return height == 1   ? DirectKernel<Reader, kPairs, 1>::multiply
         : height == 2 ? DirectKernel<Reader, kPairs, 2>::multiply
                       : DirectKernel<Reader, kPairs, kDirectRows>::multiply;
}

MultiplyDirectly direct_kernel(const Matrix& kind, DType type, int height) {
  return with_reader(kind, [&]<class Reader>(std::type_identity<Reader>) {
    return type == DType::bfloat16 ? kernel_of_height<Reader, kFeedsBfloat16<Reader>>(height)
                                   : kernel_of_height<Reader, false>(height);
  });
}

#else
MultiplyDirectly direct_kernel(const Matrix&, DType, int) { return nullptr; }
#endif

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

MultiplyDirectly direct_kernel(Isa isa, const Matrix& b_kind, DType type, int64_t rows) {
  return NIBBLAS_DISPATCH(isa, direct_kernel)(b_kind, type, direct_height(rows));
}

}  // namespace nibblas
#endif
