#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>

#include "core/integer.h"

namespace nibblas {

inline constexpr int kCacheLine = 64;

/// Uninitialised memory that starts on a cache line. Large blocks ask for huge pages.
std::shared_ptr<void> allocate(int64_t bytes);

/// Reads a value at any alignment.
template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

/// Fetches into level 2. The address is a number because it may lie outside every object.
inline void prefetch_address(uintptr_t address) {
  __builtin_prefetch(std::bit_cast<const void*>(address), 0, 2);
  asm volatile("");  // or GCC deletes the calls of a function that only prefetches
}

/// Deals out parts of one block of memory. Without a block it only adds up their sizes, so the
/// code that lays a buffer out also measures it.
class Arena {
 public:
  explicit Arena(void* memory = nullptr) : memory_(static_cast<uint8_t*>(memory)) {}

  template <class T>
  T* take(int64_t count) {
    uint8_t* part = memory_ != nullptr ? memory_ + used_ : nullptr;
    used_ += round_up(count * static_cast<int64_t>(sizeof(T)), kCacheLine);
    return reinterpret_cast<T*>(part);
  }

  int64_t used() const { return used_; }

 private:
  uint8_t* memory_;
  int64_t used_ = 0;
};

/// Scratch memory for one operator call. The calling thread keeps it for its next call, unless it
/// is large, because fresh pages cost more than a small job does.
class Workspace {
 public:
  explicit Workspace(int64_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  void* data() const { return memory_.get(); }

 private:
  std::shared_ptr<void> memory_;
  int64_t bytes_;
};

}  // namespace nibblas
