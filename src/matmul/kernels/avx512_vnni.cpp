// AVX-512 VNNI, on the layout of kernel.h. The register tile is 8 x 48: 24 sums, and 11 loads for
// 24 dot products. The dot product is inline assembly because GCC 12 copies the accumulator around
// the intrinsic.

#include "matmul/kernels/int8_kernel.h"

namespace nibblas {
namespace {

struct Avx512Vnni {
  using Vec = uint32_t __attribute__((vector_size(64)));
  static constexpr int kRows = 8;
  static constexpr bool kPaired = false;
  static constexpr uint8_t kBias = 128;
  static constexpr int kRunBlocks = 8;  // 16 KiB, which two register tiles go over

  static void hide(Vec& v) { asm volatile("" : "+v"(v)); }
  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  static void dot(Vec& sum, Vec a, Vec b) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<Avx512Vnni>(sums, a, b);
  }
};

}  // namespace

constinit const Int8Kernel kAvx512VnniKernel = Int8KernelFor<Avx512Vnni>::make();

}  // namespace nibblas
