// Devices, contexts, streams and memory. Only memory has substance; the rest is checked and
// counted.

#include <cstring>
#include <variant>

#include "acl/acl.h"
#include "boundary.h"
#include "handles.h"
#include "nibblas/tensor.h"

namespace nibblas::aclnn {
namespace {

enum class Home : uint8_t { device, host };

/// Knowing every block lets a wrong free, or a copy past an end, be an error and not a crash.
class Memory {
 public:
  void* allocate(size_t size, Home home) {
    if (size == 0) fail("size is 0");
    if (size > size_t{1} << 56) throw std::bad_alloc();
    const Tensor bytes(DType::uint8, {static_cast<int64_t>(size)});
    const std::lock_guard lock(mutex_);
    blocks_.emplace(address_of(bytes.data), Block{bytes, home});
    return bytes.data;
  }

  void free(const void* start, Home home) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(address_of(start));
    if (found == blocks_.end() || found->second.home != home) {
      fail("{} is not from {}, or is already freed", start,
           home == Home::host ? "aclrtMallocHost" : "aclrtMalloc");
    }
    blocks_.erase(found);
  }

  std::optional<int64_t> bytes_at(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.lower_bound(address_of(address));
    if (found == blocks_.end()) return {};
    const int64_t rest = found->first + found->second.bytes.shape[0] - address_of(address);
    return rest > 0 ? std::optional(rest) : std::nullopt;
  }

 private:
  struct Block {
    Tensor bytes;
    Home home;
  };

  static intptr_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

  std::mutex mutex_;
  std::map<intptr_t, Block, std::greater<>> blocks_;
};

Memory memory;
Handles<std::monostate> streams("stream");
Handles<std::monostate> contexts("context");
std::atomic<bool> initialised;

void check_device(int32_t device) {
  if (device < 0) fail("deviceId is {}", device);
}

void check_room(std::string_view name, const void* address, size_t count) {
  check_not_null({{name, address}});
  if (const auto room = memory.bytes_at(address); room && std::cmp_greater(count, *room)) {
    fail("count is {}, but {} is {} bytes from the end of its allocation", count, name, *room);
  }
}

void copy_bytes(void* dst, size_t capacity, const void* src, size_t count, aclrtMemcpyKind kind) {
  if (kind < ACL_MEMCPY_HOST_TO_HOST || kind > ACL_MEMCPY_DEVICE_TO_DEVICE) {
    fail("{} is not an aclrtMemcpyKind", static_cast<int>(kind));
  }
  if (count == 0) return;
  if (count > capacity) fail("count is {}, but destMax is {}", count, capacity);
  check_room("dst", dst, count);
  check_room("src", src, count);
  std::memmove(dst, src, count);
}

}  // namespace

void check_stream(aclrtStream stream) {
  if (stream != nullptr) streams.at(stream);
}

std::optional<int64_t> bytes_allocated_at(const void* address) { return memory.bytes_at(address); }

}  // namespace nibblas::aclnn

using namespace nibblas;
using namespace nibblas::aclnn;

aclError aclInit(const char*) {
  return guard(__func__, kRuntime, [] {
    chosen_chip();
    if (initialised.exchange(true)) {
      fail<Status<ACL_ERROR_REPEAT_INITIALIZE>>("it was already called, with no aclFinalize since");
    }
  });
}

aclError aclFinalize() {
  return guard(__func__, kRuntime, [] {
    destroy_all_executors();
    initialised = false;
  });
}

aclError aclrtSetDevice(int32_t deviceId) {
  return guard(__func__, kRuntime, [&] { check_device(deviceId); });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return guard(__func__, kRuntime, [&] { check_device(deviceId); });
}

aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return guard(__func__, kRuntime, [&] {
    check_not_null({{"context", context}});
    check_device(deviceId);
    *context = contexts.add();
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return guard(__func__, kRuntime, [&] { contexts.at(context); });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return guard(__func__, kRuntime, [&] { contexts.remove(context); });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return guard(__func__, kRuntime, [&] {
    check_not_null({{"stream", stream}});
    *stream = streams.add();
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guard(__func__, kRuntime, [&] { check_stream(stream); });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guard(__func__, kRuntime, [&] { streams.remove(stream); });
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy) {
  return guard(__func__, kRuntime, [&] {
    check_not_null({{"devPtr", devPtr}});
    *devPtr = memory.allocate(size, Home::device);
  });
}

aclError aclrtFree(void* devPtr) {
  return guard(__func__, kRuntime, [&] { memory.free(devPtr, Home::device); });
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return guard(__func__, kRuntime, [&] {
    check_not_null({{"hostPtr", hostPtr}});
    *hostPtr = memory.allocate(size, Home::host);
  });
}

aclError aclrtFreeHost(void* hostPtr) {
  return guard(__func__, kRuntime, [&] { memory.free(hostPtr, Home::host); });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return guard(__func__, kRuntime, [&] { copy_bytes(dst, destMax, src, count, kind); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return guard(__func__, kRuntime, [&] {
    check_stream(stream);
    copy_bytes(dst, destMax, src, count, kind);
  });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return guard(__func__, kRuntime, [&] {
    if (count > maxCount) fail("count is {}, but maxCount is {}", count, maxCount);
    check_room("devPtr", devPtr, count);
    std::memset(devPtr, value, count);
  });
}
