#pragma once

#include <cstdint>

#include "nibblas/dist/window.h"

namespace nibblas::dist {

/// Two more flags carry the terms, of even and of odd calls.
inline constexpr int kAllFlags = kFlags + 2;

/// Rows of bytes.
struct Part {
  const uint8_t* data = nullptr;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t pitch = 0;
};

/// One flag between this rank and a peer, in one call. Calls count from 1.
struct Address {
  int peer;
  int flag;
  uint64_t call;
};

/// How parts get from one rank to another. Nothing here waits.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual void publish(const Address& to, const Part& part) = 0;
  /// `part` has its size, and is filled in once it is here. It must stay where it is until then.
  virtual void expect(const Address& from, Part& part) = 0;
  /// Whether an expected part is here.
  virtual bool poll(const Address& from, Part& part) = 0;
};

}  // namespace nibblas::dist
