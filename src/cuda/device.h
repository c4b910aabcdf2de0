// All that the operators ask of a device. runtime/ does it with CUDA and cuBLASLt, and the tests
// link an emulator in its place. Every function acts in the order of its stream.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "nibblas/cuda.h"

namespace nibblas::cuda {

/// Throws ValueError unless the current device can reach this address.
void check_on_device(const void* address, std::string_view what);

/// It starts on 256 bytes, and is freed after the work that is queued before its release.
using Buffer = std::shared_ptr<void>;
Buffer allocate(int64_t bytes, Stream stream);

void fill_zeros(void* to, int64_t bytes, Stream stream);

/// Either side may be host memory.
void copy_and_wait(void* to, const void* from, int64_t bytes, Stream stream);

/// Whether work is being recorded into a graph, so that it cannot be waited for.
bool is_capturing(Stream stream);

/// Runs one of kernels/list.h in `blocks` blocks of Kernel::kThreads.
template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, Stream stream);

/// In cuBLAS's column-major terms: c [m, n] = transpose(a [k, m]) x b [k, n]. Sums are int32 for
/// int8, float64 for float64, and otherwise float32.
struct Gemm {
  DType dtype;
  int64_t m;
  int64_t n;
  int64_t k;
  const void* a;
  int64_t lda;
  const void* b;
  int64_t ldb;
  void* c;
  int64_t ldc;
};

/// Pointers and leading dimensions are multiples of this many bytes.
inline constexpr int kAlignment = 16;

void run_gemm(const Gemm& gemm, Stream stream);

}  // namespace nibblas::cuda
