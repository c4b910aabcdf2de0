// nvfp4's global scales, measured or given.
#pragma once

#include "cuda/kernels/lines.h"

namespace nibblas::cuda {

/// Raises each global scale's bits to those of the largest finite magnitude that it covers. A warp
/// takes a long stretch of one line, so that few atomics meet.
struct RaiseMaxima : KernelShape {
  static constexpr int64_t kStretch = 4096;

  Lines lines;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t line = thread.number() / kWarp;
    const int64_t begin = take_digit(line, (lines.length + kStretch - 1) / kStretch) * kStretch;
    if (line >= lines.count) return;
    const Lines::Place at = lines.locate(line, begin);
    const int64_t length = lines.length - begin < kStretch ? lines.length - begin : kStretch;
    uint32_t largest = 0;
    for (int k = 16 * thread.lane(); k < length; k += 16 * kWarp) {
      const auto values =
          read_floats<16>(lines.dense_dtype, at.dense + k * float_bytes(lines.dense_dtype));
      NIBBLAS_UNROLLED
      for (int i = 0; i < 16; ++i)
        largest = std::max(largest, is_finite(values[i]) ? magnitude_bits(values[i]) : 0);
    }
    largest = largest_among(kWarp, largest);
    if (thread.lane() == 0) atomic_max(reinterpret_cast<uint32_t*>(at.global), largest);
  }
};

struct MaximaToScales : KernelShape {
  float* values;
  int64_t count;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    if (thread.number() >= count) return;
    float* value = values + thread.number();
    write(value, nvfp4_global_scale(read<float>(value)));
  }
};

/// Values travel as parameters, which needs no wait and leaves no host pointer in a graph.
struct StoreFloats : KernelShape {
  static constexpr int kMost = 3 * kThreads;

  float values[kMost];
  int64_t count;
  float* to;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    if (thread.number() < count) write(to + thread.number(), values[thread.number()]);
  }
};

}  // namespace nibblas::cuda
