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

const RunKernel& KernelRow::floating(Compute compute) const {
  if (compute == Compute::float64) return floats.float64;
  return compute == Compute::bfloat16 && bfloat16 != nullptr ? *bfloat16 : floats.float32;
}

double measure_peak(Compute compute, const Context& context) {
  constexpr int kPiecesPerThread = 32;
  constexpr int kRounds = 50'000;
  const KernelRow kernels = kernels_for(context.resolved_isa());
  const auto spin =
      compute <= Compute::int8 ? kernels.integers.exact.spin : kernels.floating(compute).spin;
  const int threads = context.resolved_threads();
  const int pieces = kPiecesPerThread * threads;
  const auto spin_everywhere = [&] {
    parallel_for(pieces, threads, context, [&](int64_t, int) { spin(kRounds); });
  };
  return spin(kRounds) * pieces / time_jobs({spin_everywhere}, {.seconds = 0.2})[0].best;
}

double measure_int8_peak(const Context& context) { return measure_peak(Compute::int8, context); }

}  // namespace nibblas
