// Any CPU: the paired layout of kernel.h in the compiler's generic 16-byte vectors, with 16-bit
// multiplies. The register tile is 2 x 12.

#include "matmul/kernels/int8_kernel.h"

namespace nibblas {
namespace {

struct Portable {
  using Vec = uint32_t __attribute__((vector_size(16)));
  using Signed = int32_t __attribute__((vector_size(16)));
  using Halves = uint16_t __attribute__((vector_size(16)));
  using SignedHalves = int16_t __attribute__((vector_size(16)));
  static constexpr int kRows = 2;
  static constexpr bool kPaired = true;
  static constexpr uint8_t kBias = 128;

#if defined(__x86_64__)
  static void hide(Vec& v) { asm volatile("" : "+x"(v)); }
#else
  static void hide(Vec& v) { asm volatile("" : "+w"(v)); }
#endif
  static Vec broadcast(const uint32_t* word) { return Vec{} + *word; }

  static void dot(Vec& sum, Vec a, Vec b) {
    const Halves even = (Halves(a) & 0xFF) * Halves(SignedHalves(Halves(b) << 8) >> 8);
    const Halves odd = (Halves(a) >> 8) * Halves(SignedHalves(b) >> 8);
    sum = Vec(Halves(sum) + even + odd);
    hide(sum);  // or the compiler regroups the additions of a whole unit and spills them
  }

  [[gnu::always_inline]] static void step(auto& sums, const uint32_t* a, auto& b) {
    broadcast_step<Portable>(sums, a, b);
  }

  static Vec widen(Vec pairs, Vec f, Vec g) {
    const auto factors = Vec(Halves(f) * Halves(g));
    return Vec(Signed(pairs << 16) >> 16) * (factors & 0xFFFF) +
           Vec(Signed(pairs) >> 16) * (factors >> 16);
  }
};

}  // namespace

constinit const Int8Kernel kPortableKernel = Int8KernelFor<Portable>::make();

}  // namespace nibblas
