#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace nibblas {

enum class Stage : uint8_t { pack, multiply, store };

/// A stretch of one thread's time.
struct Span {
  Stage stage;
  std::string_view method;  ///< Such as a matmul tier's name. It outlives every sink.
  int worker;               ///< 0 is the calling thread.
  std::chrono::steady_clock::time_point begin;
  std::chrono::steady_clock::time_point end;
};

/// Receives an operator's spans, from all of its threads at once.
class TraceSink {
 public:
  virtual ~TraceSink() = default;
  virtual void record(const Span& span) noexcept = 0;
};

}  // namespace nibblas
