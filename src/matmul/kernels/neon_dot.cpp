// AArch64 dot product, on the layouts of exact_kernel.h and run_kernel.h. The register tile is 8 x
// 12: 24 sums, three vectors of B and two of A, whose lanes sdot picks without a broadcast. Both
// operands are signed.

#include <arm_neon.h>

#include "matmul/kernels/run_kernel-inl.h"

namespace nibblas {
namespace {

struct NeonDot {
  using Vec = uint32_t __attribute__((vector_size(16)));
  static constexpr int kRows = 8;
  static constexpr int kRunRows = 8;
  static constexpr int kHeldRows = 0;
  static constexpr int kRunVectors = 2;
  static constexpr bool kPaired = false;
  static constexpr uint8_t kBias = 0;
  static constexpr int kRunBlocks = 8;  // 16 KiB, which eight register tiles go over

  static void hide(auto& v) { asm volatile("" : "+w"(v)); }
  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  template <class V>
  static void multiply_add(V& sum, V a, V b) {
    sum = vfmaq_f32(sum, a, b);
  }

  template <int kLane = 0>
  static void dot(Vec& sum, Vec a, Vec b) {
    sum = Vec(vdotq_laneq_s32(int32x4_t(sum), int8x16_t(b), int8x16_t(a), kLane));
  }

  template <int kPanels>
  [[gnu::always_inline]] static void step(Vec (&sums)[kRows][kPanels], const uint32_t* a,
                                          const Vec* (&b)[kPanels]) {
    NIBBLAS_UNROLL
    for (int row = 0; row < kRows; row += 4) {
      const auto words = Vec(vld1q_u32(a + row));
      NIBBLAS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        dot<0>(sums[row][panel], words, *b[panel]);
        dot<1>(sums[row + 1][panel], words, *b[panel]);
        dot<2>(sums[row + 2][panel], words, *b[panel]);
        dot<3>(sums[row + 3][panel], words, *b[panel]);
      }
    }
  }
};

}  // namespace

constinit const IntegerKernels kNeonIntegers = integer_kernels<NeonDot>();

}  // namespace nibblas
