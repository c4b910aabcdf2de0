// The kernel for decoding: B stays packed (packed.h), and each vector of it is decoded in registers
// and used at once. A is [block][32 or 16 lines][1, 2, 4 or 8 rows].
//
// An MXFP4 block's scale multiplies the block's sum instead of each element. That gives the same
// bits, because it is a power of two and nothing in a row that is not extreme overflows or
// underflows.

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
                       int blocks, int run_blocks, float* sums, Prefetch& shared) {
    const PackedPanels b = packed;  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const Lines reader(kind);
    int block = 0;
    for (; kTogether > 1 && block + kTogether <= blocks; block += kTogether) {
      prefetch.step(kTogether);
      add_runs<kTogether>(a, reader, {b, block, 0}, 1, sums);
    }
    for (; block < blocks; block += run_blocks) {
      const int length = std::min(run_blocks, blocks - block);
      prefetch.step(length);
      for (int lane = 0; lane < kPanelRows; lane += kVectors * kRowLanes) {
        add_runs<1>(a, reader, {b, block, lane}, length, sums);
      }
    }
    shared = prefetch;
  }

 private:
  static constexpr bool kScalesRuns = std::is_same_v<Reader, NibbleReader>;
  using Lines = std::conditional_t<kScalesRuns, UnscaledReader, Reader>;

  static constexpr int kLines = kPairs ? 4 : 8;
  /// The vectors of a panel that are taken at once. Eight rows' sums leave room for one.
  static constexpr int kVectors = kRows == 8 ? 1 : kPanelRows / kRowLanes;
  /// A run is one chain of multiply-adds. Where decoding is quick, it takes several to hide their
  /// latency.
  static constexpr int kTogether = kScalesRuns && kRows == 1 && kVectors <= 2 ? 2 : 1;

  template <int kRuns>
  static HWY_INLINE void add_runs(const uint32_t* a, const Lines& reader, const BlockLanes& first,
                                  int length, float* totals) {
    FloatVec sums[kRuns][kVectors][kRows];
    NIBBLAS_UNROLL
    for (int i = 0; i < kRuns * kVectors * kRows; ++i) {
      sums[i / kRows / kVectors][i / kRows % kVectors][i % kRows] = hn::Zero(Floats());
    }
    for (int block = 0; block < (kScalesRuns ? 1 : length); ++block) {
      _Pragma("GCC unroll 1") for (int group = 0; group < kGroups; ++group) {
        NIBBLAS_UNROLL
        for (int run = 0; run < kRuns; ++run) {
          add_group(a, reader, first.moved(block + run, 0), group, sums[run]);
        }
      }
    }
    NIBBLAS_UNROLL
    for (int i = 0; i < kRuns * kVectors; ++i) {
      const BlockLanes at = first.moved(i / kVectors, i % kVectors);
      const FloatVec scale = kScalesRuns ? at.mx_scale() : hn::Set(Floats(), 1);
      NIBBLAS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float* total = totals + row * kMicroColumns + at.lane;
        const FloatVec sum = sums[i / kVectors][i % kVectors][row];
        hn::Store(hn::MulAdd(sum, scale, hn::Load(Floats(), total)), Floats(), total);
      }
    }
  }

  /// The vectors go in step, which interleaves their chains. MXFP4 waits in pairs, which take half
  /// the registers.
  static HWY_INLINE void add_group(const uint32_t* a, const Lines& reader, const BlockLanes& first,
                                   int group, FloatVec (&sums)[kVectors][kRows]) {
    constexpr bool kReadsPairs = kPairs || kScalesRuns;
    FloatVec held[kVectors][kReadsPairs ? 4 : 8];
    NIBBLAS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const BlockLanes at = first.moved(0, i);
      read_lines<kReadsPairs>(reader, at, group, Lines::kMx ? at.mx_scale() : hn::Zero(Floats()),
                              held[i]);
    }
    a += (first.block * kGroups + group) * kLines * kRows;
    NIBBLAS_UNROLL
    for (int line = 0; line < kLines; ++line) {
      NIBBLAS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        FloatVec values = held[i][kReadsPairs ? line % 4 : line];
        if (kReadsPairs && !kPairs) {
          values = line < 4 ? first_of(as_words(values)) : second_of(as_words(values));
        }
        NIBBLAS_UNROLL
        for (int row = 0; row < kRows; ++row)
          multiply_add(sums[i][row], a + line * kRows + row, values);
      }
    }
  }

  static HWY_INLINE void multiply_add(FloatVec& sum, const uint32_t* a, FloatVec b) {
    if constexpr (kPairs) {
      asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(splat(*a).raw), "v"(b.raw));
    } else {
      sum = hn::MulAdd(hn::Set(Floats(), load<float>(a)), b, sum);
#if HWY_ARCH_X86
      asm volatile("" : "+v"(sum.raw));  // or GCC puts each chain together again
#endif
    }
  }
};

template <class Reader, bool kPairs>
MultiplyDirectly kernel_of_height(int height) {
  if constexpr (std::is_same_v<Reader, NibbleReader>) {
    if (height == 2) return DirectKernel<Reader, kPairs, 2>::multiply;
    if (height == 8) return DirectKernel<Reader, kPairs, 8>::multiply;
  }
  return height == 1 ? DirectKernel<Reader, kPairs, 1>::multiply
                     : DirectKernel<Reader, kPairs, 4>::multiply;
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
  return NIBBLAS_DISPATCH(isa, direct_kernel)(b_kind, type, direct_height(b_kind, rows));
}

}  // namespace nibblas
#endif
