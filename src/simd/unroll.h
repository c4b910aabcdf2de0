#pragma once

/// Unrolls the next loop fully, so that arrays of vectors that it indexes live in registers.
/// A sanitizer's checks would be copied too, which takes minutes to compile.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define NIBBLAS_UNROLL
#else
#define NIBBLAS_UNROLL _Pragma("GCC unroll 32")
#endif

/// For a lambda that handles such arrays.
#define NIBBLAS_INLINE __attribute__((always_inline))
