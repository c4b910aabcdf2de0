// AVX-VNNI, on the layouts of exact_kernel.h and run_kernel.h. The register tile is 4 x 24: twelve
// sums, three vectors of B and one of A fill the 16 registers. The dot product is inline assembly
// because GCC 12 copies the accumulator around the intrinsic.

#include "matmul/kernels/run_kernel-inl.h"
#include "matmul/kernels/x86.h"

namespace nibblas {
namespace {

struct AvxVnni : X86Vectors<AvxVnni> {
  using Vec = uint32_t __attribute__((vector_size(32)));
  static constexpr int kRows = 4;
  static constexpr int kRunRows = 4;
  static constexpr int kRunVectors = 3;
  static constexpr bool kPaired = false;
  static constexpr int kRunBlocks = 8;  // 16 KiB, which eight register tiles go over

  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  static void dot(Vec& sum, Vec a, Vec b) {
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<AvxVnni>(sums, a, b);
  }
};

}  // namespace

constinit const IntegerKernels kAvxVnniIntegers = integer_kernels<AvxVnni>();

}  // namespace nibblas
