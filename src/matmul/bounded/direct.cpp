// The kernel for decoding: B stays packed (packed.h), and each vector of it is decoded in registers
// and used at once. A is [block][32 or 16 lines][1, 2, 4 or 8 rows].
//
// A run is one chain of multiply-adds, so several must be under way: AVX-512 takes three panels at
// once. On the other instruction sets an MXFP4 block is a run, and its scale multiplies its sum
// instead of each element. That gives the same bits, because it is a power of two and nothing in a
// row that is not extreme overflows or underflows.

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
  static constexpr bool kSpansPanels = HWY_TARGET == HWY_AVX3;
  static constexpr bool kIsMxfp4 = std::is_same_v<Reader, NibbleReader>;
  static constexpr bool kScalesRuns = kIsMxfp4 && !kSpansPanels;
  using Lines = std::conditional_t<kScalesRuns, UnscaledReader, Reader>;

  static constexpr int kLines = kPairs ? 4 : 8;  // in a group
  static constexpr int kBlockWords = kGroups * kLines * kRows;
  /// The vectors of columns that are taken at once. In 16 registers, eight rows leave room for one.
  static constexpr int kVectors = kSpansPanels ? kMicroPanels
                                  : kRows == 8 ? 1
                                               : kPanelRows / kRowLanes;
  /// How many of them are decoded together, which interleaves their chains.
  static constexpr int kInStep = kSpansPanels && kRows > 1 ? 1 : kVectors;
  /// Where decoding is quick, it takes two runs at once to hide their latency.
  static constexpr int kTogether = kIsMxfp4 && kRows == 1 && kVectors <= 3 ? 2 : 1;

 public:
  static DirectKernel make() { return {multiply, keep_rows<kRows>, kRows, kBlockWords * 4}; }

  /// Adds kRuns runs of `length` blocks, from the block and lane of `first` on. `a` starts there
  /// too.
  template <int kRuns>
  static HWY_INLINE void add_runs(const float* a, const Lines& reader, const BlockLanes& first,
                                  int length, float* totals, auto fetch) {
    FloatVec sums[kRuns][kVectors][kRows];
    NIBBLAS_UNROLL
    for (int i = 0; i < kRuns * kVectors * kRows; ++i) {
      sums[i / kRows / kVectors][i / kRows % kVectors][i % kRows] = hn::Zero(Floats());
    }
    for (int block = 0; block < (kScalesRuns ? 1 : length); ++block) {
      FloatVec scales[kRuns][kVectors];
      NIBBLAS_UNROLL
      for (int i = 0; i < kRuns * kVectors; ++i) {
        const BlockLanes at = place(first, block + i / kVectors * length, i % kVectors);
        scales[i / kVectors][i % kVectors] = block_scale<kPairs, Lines>(at);
      }
      _Pragma("GCC unroll 1") for (int group = 0; group < kGroups; ++group) {
        if (kSpansPanels) fetch(kRuns);
        NIBBLAS_UNROLL
        for (int run = 0; run < kRuns; ++run) {
          const int offset = block + run * length;
          NIBBLAS_UNROLL
          for (int vector = 0; vector < kVectors; vector += kInStep) {
            add_group(a + offset * kBlockWords, reader, place(first, offset, vector), group,
                      scales[run] + vector, sums[run] + vector);
          }
        }
      }
    }
    NIBBLAS_UNROLL
    for (int i = 0; i < kRuns * kVectors; ++i) {
      const BlockLanes at = place(first, i / kVectors * length, i % kVectors);
      const FloatVec scale = kScalesRuns ? at.mx_scale() : hn::Set(Floats(), 1);
      NIBBLAS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float* total = totals + row * kMicroColumns + first.lane + i % kVectors * kRowLanes;
        const FloatVec sum = sums[i / kVectors][i % kVectors][row];
        hn::Store(hn::MulAdd(sum, scale, hn::Load(Floats(), total)), Floats(), total);
      }
    }
  }

 private:
  /// `first` is in an array of panels.
  static HWY_INLINE BlockLanes place(const BlockLanes& first, int blocks, int vectors) {
    if (!kSpansPanels) return first.moved(blocks, vectors);
    return {(&first.panel)[vectors], first.block + blocks, 0};
  }

  static void multiply(const DirectTile& shared_tile, float* sums, Prefetch& shared) {
    const DirectTile tile = shared_tile;  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const int64_t part = prefetch.steps(1, kGroups);
    const auto fetch = [&](int groups) NIBBLAS_INLINE { prefetch.advance(groups * part); };
    const Lines reader(tile.b_kind);
    const auto* a = static_cast<const float*>(tile.a);
    const int run = kScalesRuns ? 1 : tile.run / kBlock;
    int block = 0;
    for (; kTogether > 1 && block + kTogether * run <= tile.blocks; block += kTogether * run) {
      if (!kSpansPanels) prefetch.step(kTogether);
      add_runs<kTogether>(a + block * kBlockWords, reader, {tile.b[0], block, 0}, run, sums, fetch);
    }
    for (; block < tile.blocks; block += run) {
      const int length = std::min(run, tile.blocks - block);
      if (!kSpansPanels) prefetch.step(length);
      for (int lane = 0; lane < kPanelRows; lane += kVectors * kRowLanes) {
        add_runs<1>(a + block * kBlockWords, reader, {tile.b[0], block, lane}, length, sums, fetch);
      }
    }
    shared = prefetch;
  }

  /// Unscaled MXFP4 waits in pairs, which take half the registers.
  static HWY_INLINE void add_group(const float* a, const Lines& reader, const BlockLanes& first,
                                   int group, const FloatVec* scales, FloatVec (*sums)[kRows]) {
    constexpr bool kReadsPairs = kPairs || kScalesRuns;
    FloatVec held[kInStep][kReadsPairs ? 4 : 8];
    NIBBLAS_UNROLL
    for (int i = 0; i < kInStep; ++i) {
      read_lines<kReadsPairs>(reader, place(first, 0, i), group, scales[i], held[i]);
    }
    a += group * kLines * kRows;
    if (kInStep < kVectors) asm volatile("" : "+r"(a));  // or GCC keeps every broadcast, and spills
    NIBBLAS_UNROLL
    for (int line = 0; line < kLines; ++line) {
      NIBBLAS_UNROLL
      for (int i = 0; i < kInStep; ++i) {
        FloatVec values = held[i][kReadsPairs ? line % 4 : line];
        if (kReadsPairs && !kPairs) {
          values = line < 4 ? first_of(as_words(values)) : second_of(as_words(values));
        }
        NIBBLAS_UNROLL
        for (int row = 0; row < kRows; ++row) {
          sums[i][row] = multiply_add(sums[i][row], a + line * kRows + row, values);
        }
      }
    }
  }

  static HWY_INLINE FloatVec multiply_add(FloatVec sum, const float* a, FloatVec b) {
    auto raw = sum.raw;
    if constexpr (kPairs && kInStep == 1) {
      asm volatile("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(b.raw), "m"(*a));
    } else if constexpr (kPairs) {
      asm volatile("vdpbf16ps %2, %1, %0"
                   : "+v"(raw)
                   : "v"(splat(load<uint32_t>(a)).raw), "v"(b.raw));
    } else {
      raw = hn::MulAdd(hn::Set(Floats(), load<float>(a)), b, sum).raw;
#if HWY_ARCH_X86
      asm volatile("" : "+v"(raw));  // or GCC puts each chain together again
#endif
    }
    return FloatVec{raw};
  }
};

template <class Reader, bool kPairs>
DirectKernel kernel_of_height(int height) {
  if constexpr (std::is_same_v<Reader, NibbleReader>) {
    if (height == 2) return FloatKernel<Reader, kPairs, 2>::make();
  }
  if constexpr (kPairs || (HWY_TARGET != HWY_AVX3 && std::is_same_v<Reader, NibbleReader>)) {
    if (height == 8) return FloatKernel<Reader, kPairs, 8>::make();
  }
  return height == 1 ? FloatKernel<Reader, kPairs, 1>::make()
                     : FloatKernel<Reader, kPairs, 4>::make();
}

DirectKernel choose_kernel(Compute compute, [[maybe_unused]] const Matrix& a, const Matrix& b,
                           int height) {
#if HWY_TARGET == HWY_AVX2
  if (b.is_mxfp4() && a.rows <= 4 && (a.bits <= 8 || a.dtype == DType::bfloat16)) {
    return DigitKernel<FloatKernel<NibbleReader, false, 1>>::make(static_cast<int>(a.rows));
  }
#endif
  return with_reader(b, [&]<class Reader>(std::type_identity<Reader>) {
    return compute == Compute::bfloat16 ? kernel_of_height<Reader, kFeedsBfloat16<Reader>>(height)
                                        : kernel_of_height<Reader, false>(height);
  });
}

#else
DirectKernel choose_kernel(Compute, const Matrix&, const Matrix&, int) { return {}; }
#endif

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

DirectShape direct_shape(Isa isa, Compute compute, const Matrix& b_kind, int64_t rows) {
  const bool is_float = compute == Compute::bfloat16 || compute == Compute::float32;
  const bool exists = is_float ? isa != Isa::portable : compute == Compute::int8 && has_avx512(isa);
  if (!exists || rows > 8 || b_kind.depth < kBlock) return {};
  const bool has_two = is_float && b_kind.is_mxfp4();
  const bool has_eight = has_avx512(isa) ? compute != Compute::float32 : b_kind.is_mxfp4();
  const int height = rows <= 1 ? 1 : rows == 2 && has_two ? 2 : rows <= 4 ? 4 : has_eight ? 8 : 0;
  return {height, is_float && has_avx512(isa) ? kMicroPanels : 1};
}

DirectKernel direct_float_kernel(Isa isa, Compute compute, const Matrix& a, const Matrix& b) {
  return NIBBLAS_DISPATCH(isa, choose_kernel)(compute, a, b,
                                              direct_shape(isa, compute, b, a.rows).rows);
}

}  // namespace nibblas
#endif
