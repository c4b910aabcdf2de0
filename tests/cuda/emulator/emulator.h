// The device of src/cuda/device.h, on the CPU. It runs the kernels' own source, and stops the
// program at whatever a GPU or cuBLASLt would not take.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "cuda/device.h"

namespace nibblas::cuda::emulator {

void require(bool holds, std::string_view rule);

/// A device address is this far above its bytes, where nothing can be mapped. So host code that
/// follows one crashes, as it would with a GPU.
inline constexpr int64_t kDeviceOffset = int64_t{1} << 54;

/// Where these bytes of the device are. They must be aligned, and inside one live allocation.
void* access(const void* address, int64_t bytes, int alignment);

/// The same for a word that may be in the running block's shared memory instead.
uint32_t& atomic_word(uint32_t* address);

inline std::span<const std::byte> shared_memory;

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
