#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>

#include "core/check.h"
#include "cuda/emulator/emulator.h"

namespace nibblas::cuda {
namespace {

/// Each allocation's start, by its end.
std::map<uintptr_t, uintptr_t> allocations;

bool is_allocated(const void* address, int64_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto found = allocations.upper_bound(start);
  return found != allocations.end() && found->second <= start && start + bytes <= found->first;
}

}  // namespace

void emulator::require(bool holds, std::string_view rule) {
  if (holds) return;
  fmt::print(stderr, "The emulated device requires that {}\n", rule);
  std::abort();
}

void emulator::check_access(const void* address, int64_t bytes, int alignment) {
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "each access is aligned");
  require(is_allocated(address, bytes), "each access lies in one allocation");
}

void check_on_device(const void* address, std::string_view what) {
  if (!is_allocated(address, 1)) fail("{} is not in device memory", what);
}

Buffer allocate(int64_t bytes, Stream) {
  static constexpr std::align_val_t kStart{256};
  bytes = std::max<int64_t>(bytes, 1);
  void* memory = operator new(bytes, kStart);
  std::memset(memory, 0xFF, bytes);  // NaN in every type
  const auto start = reinterpret_cast<uintptr_t>(memory);
  allocations[start + bytes] = start;
  emulator::Activity& activity = emulator::activity;
  activity.peak_bytes = std::max(activity.peak_bytes, activity.live_bytes += bytes);
  return {memory, [=](void* freed) {
            allocations.erase(start + bytes);
            emulator::activity.live_bytes -= bytes;
            operator delete(freed, kStart);
          }};
}

void fill_zeros(void* to, int64_t bytes, Stream) {
  if (bytes == 0) return;
  emulator::check_access(to, bytes, 1);
  std::memset(to, 0, bytes);
}

void copy_and_wait(void* to, const void* from, int64_t bytes, Stream) {
  emulator::require(!emulator::capturing, "nothing waits for a stream that is being captured");
  emulator::require(is_allocated(to, bytes) || is_allocated(from, bytes), "a copy fits");
  ++emulator::activity.waits;
  std::memcpy(to, from, bytes);
}

bool is_capturing(Stream) { return emulator::capturing; }

}  // namespace nibblas::cuda
