#include "matmul/kernel_table.h"

#include "core/parallel.h"
#include "nibblas/matmul.h"
#include "nibblas/timing.h"

namespace nibblas {

KernelRow kernels_for(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::avx2: return {kAvx2Integers, kAvx2Floats};
    case Isa::avx_vnni: return {kAvxVnniIntegers, kAvx2Floats};
    case Isa::avx512_vnni: return {kAvx512Integers, kAvx512Floats};
    case Isa::avx512_bf16: return {kAvx512Integers, kAvx512Floats, &kAvx512Bfloat16};
#else
    case Isa::neon_dot: return {kNeonIntegers, kPortableFloats};
#endif
    default: return {kPortableIntegers, kPortableFloats};
  }
}

double measure_int8_peak(const Context& context) {
  constexpr int kPiecesPerThread = 32;
  constexpr int kRounds = 50'000;
  const ExactKernel& kernel = kernels_for(context.resolved_isa()).integers.exact;
  const int threads = context.resolved_threads();
  const int pieces = kPiecesPerThread * threads;
  const auto spin_everywhere = [&] {
    parallel_for(pieces, threads, context, [&](int64_t, int) { kernel.spin(kRounds); });
  };
  return kernel.spin(kRounds) * pieces / time_jobs({spin_everywhere}, {.seconds = 0.2})[0].best;
}

}  // namespace nibblas
