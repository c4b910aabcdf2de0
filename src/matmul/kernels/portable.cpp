// Any CPU: the paired layouts of exact_kernel.h and run_kernel.h in the compiler's generic 16-byte
// vectors, with 16-bit multiplies. The register tile is 2 x 12 for integers.

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "matmul/kernels/run_kernel-inl.h"

namespace nibblas {
namespace {

struct Portable {
  using Vec = uint32_t __attribute__((vector_size(16)));
  using Signed = int32_t __attribute__((vector_size(16)));
  using Halves = uint16_t __attribute__((vector_size(16)));
  using SignedHalves = int16_t __attribute__((vector_size(16)));
  static constexpr int kRows = 2;
  static constexpr int kHeldRows = 0;
  static constexpr int kRunVectors = 2;
  static constexpr bool kPaired = true;
  static constexpr uint8_t kBias = 128;

#if defined(__x86_64__)
  static constexpr int kRunRows = 4;
  static constexpr int kFloatRows = kRunRows;
  static void hide(auto& v) { asm volatile("" : "+x"(v)); }

  template <class V>
  static void multiply_add(V& sum, V a, V b) {
    sum += a * b;
    hide(sum);
  }
#else
  static constexpr int kRunRows = 8;
  static constexpr int kFloatRows = kRunRows;
  static void hide(auto& v) { asm volatile("" : "+w"(v)); }

  template <class V>
  static void multiply_add(V& sum, V a, V b) {
    if constexpr (sizeof(a[0]) == sizeof(float)) {
      sum = vfmaq_f32(sum, a, b);
    } else {
      sum = vfmaq_f64(sum, a, b);
    }
  }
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

  static Vec add_pairs(Vec pairs) {
    return Vec((Signed(pairs << 16) >> 16) + (Signed(pairs) >> 16));
  }

  static Vec widen(Vec pairs, Vec f, Vec g) {
    const auto factors = Vec(Halves(f) * Halves(g));
    return Vec(Signed(pairs << 16) >> 16) * (factors & 0xFFFF) +
           Vec(Signed(pairs) >> 16) * (factors >> 16);
  }
};

}  // namespace

constinit const IntegerKernels kPortableIntegers = integer_kernels<Portable>();
constinit const FloatKernels kPortableFloats = float_kernels<Portable>();

}  // namespace nibblas
