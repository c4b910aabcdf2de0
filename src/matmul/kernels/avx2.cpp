// AVX2 without VNNI, on the paired layout of exact_kernel.h and those of run_kernel.h.
//
// The exact kernel's register tile is 4 x 24: twelve sums, two vectors of B, one of A and a product
// fill the 16 registers, so the third vector of B is read from memory. Inline assembly pins that;
// left alone, GCC spills the sums. The run kernels' tile is 4 x 16, and 6 x 16 for floats, since
// eight sums do not hide a multiply-add of five cycles.
//
// vpmaddubsw cannot saturate: the exact kernel's pairs reach 2 x 140 x 12, and compute.cpp sends
// only pairs of formats that fit to the others.

#include <immintrin.h>

#include "matmul/kernels/run_kernel-inl.h"
#include "matmul/kernels/x86.h"

namespace nibblas {
namespace {

struct Avx2 : X86Vectors<Avx2> {
  using Vec = uint32_t __attribute__((vector_size(32)));
  static constexpr int kRows = 4;
  static constexpr int kRunRows = 4;
  static constexpr int kFloatRows = 6;
  static constexpr int kRunVectors = 2;
  static constexpr bool kPaired = true;

  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  static void dot(Vec& sum, Vec a, Vec b) {
    Vec product;
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(sum), "=x"(product)
                 : "x"(a), "x"(b));
  }

  static void dot_from_memory(Vec& sum, Vec a, const Vec& b) {
    Vec product;
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(sum), "=x"(product)
                 : "x"(a), "m"(b));
  }

  static Vec add_pairs(Vec pairs) {
    return Vec(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
  }

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<Avx2, 2>(sums, a, b);
  }

  static Vec widen(Vec pairs, Vec f, Vec g) {
    return Vec(_mm256_madd_epi16(__m256i(pairs), _mm256_mullo_epi16(__m256i(f), __m256i(g))));
  }
};

}  // namespace

constinit const IntegerKernels kAvx2Integers = integer_kernels<Avx2>();
constinit const FloatKernels kAvx2Floats = float_kernels<Avx2>();

}  // namespace nibblas
