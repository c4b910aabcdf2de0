#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "boundary.h"

namespace nibblas::aclnn {

inline std::atomic<uintptr_t> last_handle;

/// Objects that C code holds by handle. A handle is a number that is never given out twice, so one
/// that is stale, or of another kind, is always noticed.
template <class Value>
class Handles {
 public:
  explicit Handles(std::string_view kind) noexcept : kind_(kind) {}

  void* add(Value value = {}) {
    void* handle = std::bit_cast<void*>(++last_handle);
    const std::lock_guard lock(mutex_);
    values_.emplace(handle, std::move(value));
    return handle;
  }

  Value at(const void* handle) {
    const std::lock_guard lock(mutex_);
    return find(handle)->second;
  }

  void remove(const void* handle) {
    const std::lock_guard lock(mutex_);
    values_.erase(find(handle));
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    values_.clear();
  }

 private:
  auto find(const void* handle) {
    const auto found = values_.find(handle);
    if (found == values_.end()) fail("the {} was never created, or is already freed", kind_);
    return found;
  }

  std::string_view kind_;
  std::mutex mutex_;
  std::map<const void*, Value> values_;
};

}  // namespace nibblas::aclnn
