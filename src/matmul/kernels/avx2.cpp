// AVX2 without VNNI, on the paired layout of kernel.h. The register tile is 4 x 24: twelve sums,
// two vectors of B, one of A and a product fill the 16 registers, so the third vector of B is read
// from memory. Inline assembly pins that; left alone, GCC spills the sums.
//
// vpmaddubsw cannot saturate: its pairs reach 2 x 140 x 12.

#include <immintrin.h>

#include "matmul/kernels/int8_kernel.h"

namespace nibblas {
namespace {

struct Avx2 {
  using Vec = uint32_t __attribute__((vector_size(32)));
  static constexpr int kRows = 4;
  static constexpr bool kPaired = true;
  static constexpr uint8_t kBias = 128;

  static void hide(Vec& v) { asm volatile("" : "+x"(v)); }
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

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<Avx2, 2>(sums, a, b);
  }

  static Vec widen(Vec pairs, Vec f, Vec g) {
    return Vec(_mm256_madd_epi16(__m256i(pairs), _mm256_mullo_epi16(__m256i(f), __m256i(g))));
  }
};

}  // namespace

constinit const Int8Kernel kAvx2Kernel = Int8KernelFor<Avx2>::make();

}  // namespace nibblas
