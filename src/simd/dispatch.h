// A file of vector code is compiled once per Highway target (hwy/foreach_target.h) and picks a
// version from the caller's Isa. Highway's own dispatch is process-wide, so it is not used.
#pragma once

#include "nibblas/machine.h"

namespace nibblas {

constexpr bool has_avx512(Isa isa) { return isa == Isa::avx512_vnni || isa == Isa::avx512_bf16; }

}  // namespace nibblas

/// The version of `function` for `isa`. Use it under HWY_ONCE.
#if defined(__x86_64__)
#define NIBBLAS_DISPATCH(isa, function)                     \
  (has_avx512(isa)          ? N_AVX3::function              \
   : (isa) == Isa::portable ? HWY_STATIC_DISPATCH(function) \
                            : N_AVX2::function)
#else
#define NIBBLAS_DISPATCH(isa, function) (static_cast<void>(isa), HWY_STATIC_DISPATCH(function))
#endif
