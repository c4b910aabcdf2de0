#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <print>

#include "cuda/emulator/emulator.h"
#include "cuda/launch.h"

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
  std::println(stderr, "The emulated device requires that {}", rule);
  std::abort();
}

void* emulator::access(const void* address, int64_t bytes, int alignment) {
  require(is_aligned(address, alignment), "each access is aligned");
  require(is_allocated(address, bytes), "each access lies in one allocation");
  return bytes_of(address) - kDeviceOffset;
}

uint32_t& emulator::atomic_word(uint32_t* address) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(shared_memory.data());
  return offset < shared_memory.size() ? *address : *static_cast<uint32_t*>(access(address, 4, 4));
}

void check_on_device(const void* address, std::string_view what) {
  if (!is_allocated(address, 1)) fail("{} is not in device memory", what);
}

Buffer allocate(int64_t bytes, Stream) {
  static constexpr std::align_val_t kStart{256};
  bytes = std::max<int64_t>(bytes, 1);
  void* memory = operator new(bytes, kStart);
  std::memset(memory, 0xFF, bytes);  // NaN in every type
  uint8_t* address = bytes_of(memory) + emulator::kDeviceOffset;
  const auto start = reinterpret_cast<uintptr_t>(address);
  allocations[start + bytes] = start;
  emulator::Activity& activity = emulator::activity;
  activity.peak_bytes = std::max(activity.peak_bytes, activity.live_bytes += bytes);
  return {address, [=](void*) {
            allocations.erase(start + bytes);
            emulator::activity.live_bytes -= bytes;
            operator delete(memory, kStart);
          }};
}

void fill_zeros(void* to, int64_t bytes, Stream) {
  if (bytes > 0) std::memset(emulator::access(to, bytes, 1), 0, bytes);
}

void copy_and_wait(void* to, const void* from, int64_t bytes, Stream) {
  emulator::require(!emulator::capturing, "nothing waits for a stream that is being captured");
  ++emulator::activity.waits;
  const bool uploads = is_allocated(to, 1);
  std::memcpy(uploads ? emulator::access(to, bytes, 1) : to,
              uploads ? from : emulator::access(from, bytes, 1), bytes);
}

bool is_capturing(Stream) { return emulator::capturing; }

}  // namespace nibblas::cuda
