#pragma once

/// Unrolls the next loop fully, so that arrays of vectors that it indexes live in registers.
#define NIBBLAS_UNROLL _Pragma("GCC unroll 32")

/// For a lambda that handles such arrays.
#define NIBBLAS_INLINE __attribute__((always_inline))
