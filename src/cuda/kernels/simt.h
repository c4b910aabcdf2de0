// What a kernel may use beyond plain C++. Under nvcc each is about one instruction. For any other
// compiler they are only declared, and the tests' emulator defines them.
//
// Of the standard library, kernels call only min, max, bit_cast and optional's accessors. nvcc
// takes any constexpr function, but silently miscompiles some, such as bit_width.
//
// A kernel is a struct of its parameters, whose operator() is the work of one thread.
#pragma once

#include <cstdint>

#include "core/host_device.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define NIBBLAS_DEVICE __device__ __forceinline__
#define NIBBLAS_DEVICE_RARE inline __device__ __noinline__
#define NIBBLAS_UNROLLED _Pragma("unroll")
#else
#define NIBBLAS_DEVICE inline
#define NIBBLAS_DEVICE_RARE inline
#define NIBBLAS_UNROLLED
#endif

namespace nibblas::cuda {

inline constexpr int kWarp = 32;

/// What a kernel inherits, and may override.
struct KernelShape {
  static constexpr int kThreads = 256;
  /// Blocks that must fit a multiprocessor together, which caps the registers.
  static constexpr int kResidentBlocks = 4;
};

template <class Kernel>
concept HasShared = requires { typename Kernel::Shared; };

struct Thread {
  int64_t block;
  int index;

  NIBBLAS_DEVICE int lane() const { return index % kWarp; }
  /// Its number in a grid of blocks of the usual size.
  NIBBLAS_DEVICE int64_t number() const { return block * KernelShape::kThreads + index; }
};

/// Registers that move together, in accesses of up to 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Vector {
  T items[kCount];

  NIBBLAS_DEVICE T& operator[](int i) { return items[i]; }
  NIBBLAS_DEVICE const T& operator[](int i) const { return items[i]; }
};

template <int kCount>
using Words = Vector<uint32_t, kCount>;
template <int kCount>
using Floats = Vector<float, kCount>;

#ifdef __CUDACC__

/// The address must be a multiple of T's alignment.
template <class T>
NIBBLAS_DEVICE T read(const void* from) {
  return *static_cast<const T*>(from);
}

template <class T>
NIBBLAS_DEVICE void write(void* to, const T& value) {
  *static_cast<T*>(to) = value;
}

NIBBLAS_DEVICE void sync_block() { __syncthreads(); }

/// The value of lane (this lane ^ mask). The whole warp must call it.
NIBBLAS_DEVICE uint32_t shuffle_xor(uint32_t value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

NIBBLAS_DEVICE uint32_t atomic_add(uint32_t* to, uint32_t value) { return atomicAdd(to, value); }
NIBBLAS_DEVICE void atomic_max(uint32_t* to, uint32_t value) { atomicMax(to, value); }

/// Each of the selector's low four nibbles picks one of eight bytes, the first four from `low`.
NIBBLAS_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  return __byte_perm(low, high, selector);
}

NIBBLAS_DEVICE float widen_float16(uint32_t bits) {
  return __half2float(__ushort_as_half(static_cast<unsigned short>(bits)));
}

/// Two products of bfloat16, with subnormals. sm_80 has only the fused form.
NIBBLAS_DEVICE uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  uint32_t product;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000U));
  return product;
}

/// sums [16, 8] += a [16, 16] x b [16, 8] in bfloat16, by the whole warp. Lane 4 g + t holds
///   a: rows g, g + 8, g, g + 8, at columns 2 t and 2 t + 1 in the first two words, and 8 on after;
///   b: column g, at the same two pairs of rows;
///   sums: columns 2 t and 2 t + 1 of row g, and then of row g + 8.
NIBBLAS_DEVICE void multiply_tiles(const Words<4>& a, const Words<2>& b, Floats<4>& sums) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#else

template <class T>
T read(const void* from);
template <class T>
void write(void* to, const T& value);
void sync_block();
uint32_t shuffle_xor(uint32_t value, int mask);
uint32_t atomic_add(uint32_t* to, uint32_t value);
void atomic_max(uint32_t* to, uint32_t value);
uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector);
float widen_float16(uint32_t bits);
uint32_t multiply_pairs(uint32_t a, uint32_t b);
void multiply_tiles(const Words<4>& a, const Words<2>& b, Floats<4>& sums);

#endif

NIBBLAS_HOST_DEVICE inline bool is_aligned(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/// The largest value in each group of `lanes` neighbours. The whole warp must call it.
NIBBLAS_DEVICE uint32_t largest_among(int lanes, uint32_t value) {
  for (int mask = 1; mask < lanes; mask *= 2) {
    const uint32_t other = shuffle_xor(value, mask);
    value = other > value ? other : value;
  }
  return value;
}

/// Divides `index` by `extent`, and returns the remainder. 64 bits take several times as long.
NIBBLAS_DEVICE int64_t take_digit(int64_t& index, int64_t extent) {
  const int64_t whole = index;
  index = (whole | extent) >> 32 == 0
              ? static_cast<int64_t>(static_cast<uint32_t>(whole) / static_cast<uint32_t>(extent))
              : whole / extent;
  return whole - index * extent;
}

/// Calls visit(axis, position) for each axis of element `index`. The first runs fastest.
template <class Axis, class Visit>
NIBBLAS_DEVICE void for_each_position(const Axis* axes, int rank, int64_t index, Visit visit) {
  NIBBLAS_ROLLED
  for (int i = 0; i < rank; ++i)
    visit(axes[i], i + 1 < rank ? take_digit(index, axes[i].extent) : index);
}

}  // namespace nibblas::cuda
