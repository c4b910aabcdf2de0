#pragma once

#include <cstdint>
#include <memory>

#include "core/memory.h"

namespace nibblas::dist {

/// Memory that is kept from call to call, because fresh pages cost more than filling them does.
class Buffer {
 public:
  /// Growing loses the contents.
  uint8_t* with_room_for(int64_t bytes) {
    if (bytes > size_ || memory_ == nullptr) {
      *this = {};
      memory_ = allocate(bytes);
      size_ = bytes;
    }
    return data();
  }

  uint8_t* data() const { return static_cast<uint8_t*>(memory_.get()); }
  int64_t size() const { return size_; }

 private:
  std::shared_ptr<void> memory_;
  int64_t size_ = 0;
};

}  // namespace nibblas::dist
