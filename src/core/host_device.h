#pragma once

/// Marks a function that the CUDA kernels call too. It may copy a constant of class type from
/// outside itself, but not refer to one, since that lies in host memory.
#ifdef __CUDACC__
#define NIBBLAS_HOST_DEVICE __host__ __device__
#else
#define NIBBLAS_HOST_DEVICE
#endif

/// Keeps a loop rolled in device code, where unrolling it would take too many registers.
#ifdef __CUDA_ARCH__
#define NIBBLAS_ROLLED _Pragma("unroll 1")
#else
#define NIBBLAS_ROLLED
#endif
