// The kernel for decoding: B stays packed (packed.h), and each vector of it is decoded in registers
// and used at once. A is [block][32 or 16 lines][1, 2, 4 or 8 rows].
//
// An MXFP4 block's scale multiplies the block's sum instead of each element. That gives the same
// bits, because it is a power of two and nothing in a row that is not extreme overflows or
// underflows.

#include "matmul/bounded/direct.h"

#include <cstring>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/bounded/direct.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/readers-inl.h"
#if HWY_TARGET == HWY_AVX2
#include "matmul/bounded/digits-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SSSE3

template <class Reader, bool kPairs, int kRows>
class FloatKernel {
  static constexpr bool kScalesRuns = std::is_same_v<Reader, NibbleReader>;
  using Lines = std::conditional_t<kScalesRuns, UnscaledReader, Reader>;

  static constexpr int kLines = kPairs ? 4 : 8;  // in a group
  static constexpr int kBlockWords = kGroups * kLines * kRows;
  /// The vectors of a panel that are taken at once. Eight rows' sums leave room for one.
  static constexpr int kVectors = kRows == 8 ? 1 : kPanelRows / kRowLanes;
  /// A run is one chain of multiply-adds. Where decoding is quick, it takes several to hide their
  /// latency.
  static constexpr int kTogether = kScalesRuns && kRows == 1 && kVectors <= 2 ? 2 : 1;

 public:
  static DirectKernel make() { return {multiply, arrange, kRows, kBlockWords * 4}; }

  /// `a` starts at the first run's block.
  template <int kRuns>
  static HWY_INLINE void add_runs(const float* a, const Lines& reader, const BlockLanes& first,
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
          add_group(a + (block + run) * kBlockWords, reader, first.moved(block + run, 0), group,
                    sums[run]);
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

 private:
  static void arrange(const DirectKernel&, const Matrix&, const uint32_t* lines, void* to) {
    for (int64_t line = 0; line < kGroups * kLines; ++line) {
      std::memcpy(static_cast<float*>(to) + line * kRows, lines + line * kPanelRows, 4 * kRows);
    }
  }

  static void multiply(const DirectTile& shared_tile, float* sums, Prefetch& shared) {
    const DirectTile tile = shared_tile;  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const Lines reader(tile.b_kind);
    const auto* a = static_cast<const float*>(tile.a);
    int block = 0;
    for (; kTogether > 1 && block + kTogether <= tile.blocks; block += kTogether) {
      prefetch.step(kTogether);
      add_runs<kTogether>(a + block * kBlockWords, reader, {tile.b, block, 0}, 1, sums);
    }
    for (; block < tile.blocks; block += tile.run_blocks) {
      const int length = std::min(tile.run_blocks, tile.blocks - block);
      prefetch.step(length);
      for (int lane = 0; lane < kPanelRows; lane += kVectors * kRowLanes) {
        add_runs<1>(a + block * kBlockWords, reader, {tile.b, block, lane}, length, sums);
      }
    }
    shared = prefetch;
  }

  /// The vectors go in step, which interleaves their chains. MXFP4 waits in pairs, which take half
  /// the registers.
  static HWY_INLINE void add_group(const float* a, const Lines& reader, const BlockLanes& first,
                                   int group, FloatVec (&sums)[kVectors][kRows]) {
    constexpr bool kReadsPairs = kPairs || kScalesRuns;
    FloatVec held[kVectors][kReadsPairs ? 4 : 8];
    NIBBLAS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const BlockLanes at = first.moved(0, i);
      read_lines<kReadsPairs>(reader, at, group, Lines::kMx ? at.mx_scale() : hn::Zero(Floats()),
                              held[i]);
    }
    a += group * kLines * kRows;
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

  static HWY_INLINE void multiply_add(FloatVec& sum, const float* a, FloatVec b) {
    if constexpr (kPairs) {
      asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(splat(load<uint32_t>(a)).raw), "v"(b.raw));
    } else {
      sum = hn::MulAdd(hn::Set(Floats(), load<float>(a)), b, sum);
#if HWY_ARCH_X86
      asm volatile("" : "+v"(sum.raw));  // or GCC puts each chain together again
#endif
    }
  }
};

template <class Reader, bool kPairs>
DirectKernel kernel_of_height(int height) {
  if constexpr (std::is_same_v<Reader, NibbleReader>) {
    if (height == 2) return FloatKernel<Reader, kPairs, 2>::make();
    if (height == 8) return FloatKernel<Reader, kPairs, 8>::make();
  }
  return height == 1 ? FloatKernel<Reader, kPairs, 1>::make()
                     : FloatKernel<Reader, kPairs, 4>::make();
}

DirectKernel direct_kernel(const Matrix& a, const Matrix& b, DType type) {
#if HWY_TARGET == HWY_AVX2
  if (b.is_mxfp4() && a.rows <= 4 && (a.bits <= 8 || a.dtype == DType::bfloat16)) {
    return DigitKernel<FloatKernel<NibbleReader, false, 1>>::make(static_cast<int>(a.rows));
  }
#endif
  const int height = direct_height(b, a.rows);
  return with_reader(b, [&]<class Reader>(std::type_identity<Reader>) {
    return type == DType::bfloat16 ? kernel_of_height<Reader, kFeedsBfloat16<Reader>>(height)
                                   : kernel_of_height<Reader, false>(height);
  });
}

#else
DirectKernel direct_kernel(const Matrix&, const Matrix&, DType) { return {}; }
#endif

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

DirectKernel direct_kernel(Isa isa, const Matrix& a, const Matrix& b, DType type) {
  return NIBBLAS_DISPATCH(isa, direct_kernel)(a, b, type);
}

}  // namespace nibblas
#endif
