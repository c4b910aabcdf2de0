#include "matmul/kernel_table.h"

#include "core/parallel.h"
#include "nibblas/matmul.h"
#include "nibblas/timing.h"

namespace nibblas {

const Int8Kernel& int8_kernel(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::avx2: return kAvx2Kernel;
    case Isa::avx_vnni: return kAvxVnniKernel;
    case Isa::avx512_vnni: return kAvx512VnniKernel;
#else
    case Isa::neon_dot: return kNeonDotKernel;
#endif
    default: return kPortableKernel;
  }
}

double measure_int8_peak(const Context& context) {
  constexpr int kPiecesPerThread = 32;
  constexpr int kRounds = 50'000;
  const Int8Kernel& kernel = int8_kernel(context.resolved_isa());
  const int threads = context.resolved_threads();
  const int pieces = kPiecesPerThread * threads;
  const auto spin_everywhere = [&] {
    parallel_for(pieces, threads, context, [&](int64_t, int) { kernel.spin(kRounds); });
  };
  return kernel.spin(kRounds) * pieces / time_jobs({spin_everywhere}, {.seconds = 0.2})[0].best;
}

}  // namespace nibblas
