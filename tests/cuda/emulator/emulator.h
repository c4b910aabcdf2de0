// The device of src/cuda/device.h, on the CPU. It runs the kernels' own source, and stops the
// program at whatever a GPU or cuBLASLt would not take.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "cuda/device.h"

namespace nibblas::cuda::emulator {

void require(bool holds, std::string_view rule);

/// Requires aligned bytes inside one live allocation.
void check_access(const void* address, int64_t bytes, int alignment);

/// Runs body(thread) for a block's threads, which may meet in shuffles and barriers.
void run_block(int threads, const std::function<void(int)>& body);

/// What the operators have asked of the device.
struct Activity {
  int launches = 0;
  int waits = 0;
  std::vector<Gemm> gemms;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
};

inline Activity activity;
inline bool capturing = false;

}  // namespace nibblas::cuda::emulator
