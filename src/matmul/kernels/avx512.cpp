// AVX-512 with VNNI, and with BF16 for the bfloat16 kernel alone, on the layouts of exact_kernel.h
// and run_kernel.h. The register tile is 8 x 48: 24 sums, and 11 loads for 24 dot products. Where
// each block is scaled it is 4 x 48, with the totals in registers too: on Zen 5 a store takes as
// long as three dot products. The dot product is inline assembly because GCC 12 copies the
// accumulator around the intrinsic.

#include "matmul/kernels/run_kernel-inl.h"
#include "matmul/kernels/x86.h"

namespace nibblas {
namespace {

struct Avx512 : X86Vectors<Avx512> {
  using Vec = uint32_t __attribute__((vector_size(64)));
  static constexpr int kRows = 8;
  static constexpr int kHeldRows = 4;
  static constexpr int kRunRows = 8;
  static constexpr int kFloatRows = kRunRows;
  static constexpr int kRunVectors = 3;
  static constexpr bool kPaired = false;
  static constexpr int kRunBlocks = 64;  // level 2 keeps up, and each change of tile costs

  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  static void dot(Vec& sum, Vec a, Vec b) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }

  template <class V>
  static void dot_bfloat16(V& sum, V a, V b) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<Avx512>(sums, a, b);
  }
};

}  // namespace

constinit const IntegerKernels kAvx512Integers = integer_kernels<Avx512>();
constinit const FloatKernels kAvx512Floats = float_kernels<Avx512>();
constinit const RunKernel kAvx512Bfloat16 = RunKernelFor<Bfloat16Runs<Avx512>>::make();

}  // namespace nibblas
