// The int8 kernel for decoding, on AVX-512: one panel of B stays packed (packed.h), and is decoded
// in registers. A is the int8 layout of kernels/run_kernel.h, with 1, 4 or 8 rows in a line.

#include "matmul/bounded/direct.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/bounded/direct_integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/bounded/integer_readers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

template <Codes kCodes, int kRun, int kRows>
class IntegerKernel {
  static constexpr int kLines = kRun / 4;
  static constexpr int kRunWords = (kLines + 2) * kRows;

 public:
  static DirectKernel make() {
    return {multiply, keep_rows<kRows>, kRows, kRunWords * 4 * kBlock / kRun};
  }

 private:
  static void multiply(const DirectTile& tile, float* out, Prefetch& shared) {
    const PackedPanels b = tile.b[0];  // copies, which the stores cannot alias
    Prefetch prefetch = shared;
    const int64_t part = prefetch.steps(kRun, kBlock);
    const Minifloat& element = tile.b_kind.format->element;
    const ByteVec table = hn::LoadDup128(d8, raised_integers(element).data());
    const auto unit = static_cast<float>(power_of_two(element.unit_exponent()));
    const auto* a = static_cast<const uint32_t*>(tile.a);

    FloatVec totals[kRows];
    NIBBLAS_UNROLL
    for (int row = 0; row < kRows; ++row)
      totals[row] = hn::Load(Floats(), out + row * kMicroColumns);
    for (int k = 0, blocks = tile.blocks; k < blocks * kBlock; k += kRun, a += kRunWords) {
      prefetch.advance(part);
      const BlockLanes at{b, k >> 5, 0};
      const int half = kRun == 16 ? k >> 4 & 1 : 0;
      WordVec sums[kRows];
      NIBBLAS_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] = splat(a[(kLines + 1) * kRows + row]);
      NIBBLAS_UNROLL
      for (int group = 0; group < kLines / 2; ++group) {
        ByteVec lines[2];
        read_run<kCodes>(at, 2 * half + group, blocks, table, lines);
        NIBBLAS_UNROLL
        for (int i = 0; i < 2 * kRows; ++i) {
          sums[i % kRows] = dot(sums[i % kRows], lines[i / kRows], a[2 * group * kRows + i]);
        }
      }
      const FloatVec scales = run_scale<kCodes>(at, half, unit);
      NIBBLAS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const FloatVec sum = hn::ConvertTo(Floats(), hn::BitCast(Ints(), sums[row]));
        const WordVec own = splat(a[kLines * kRows + row]);
        totals[row] = kRun == kBlock
                          ? hn::MulAdd(sum, as_floats(hn::Add(own, as_words(scales))), totals[row])
                          : hn::MulAdd(hn::Mul(sum, scales), as_floats(own), totals[row]);
      }
    }
    NIBBLAS_UNROLL
    for (int row = 0; row < kRows; ++row)
      hn::Store(totals[row], Floats(), out + row * kMicroColumns);
    shared = prefetch;
  }

  static HWY_INLINE WordVec dot(WordVec sum, ByteVec columns, const uint32_t& row) {
    __m512i raw = sum.raw;
    asm volatile("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(columns.raw), "m"(row));
    return WordVec{raw};
  }
};

DirectKernel choose_kernel(const Matrix& b, int run, int height) {
  return with_codes(b, run, [&]<Codes kCodes, int kRun>() {
    if (height == 1) return IntegerKernel<kCodes, kRun, 1>::make();
    return height == 4 ? IntegerKernel<kCodes, kRun, 4>::make()
                       : IntegerKernel<kCodes, kRun, 8>::make();
  });
}

#else
DirectKernel choose_kernel(const Matrix&, int, int) { return {}; }
#endif

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

DirectKernel direct_integer_kernel(Isa isa, const Matrix& a, const Matrix& b) {
  return NIBBLAS_DISPATCH(isa, choose_kernel)(b, run_length(isa, Compute::int8, a, b),
                                              direct_shape(isa, Compute::int8, b, a.rows).rows);
}

}  // namespace nibblas
#endif
