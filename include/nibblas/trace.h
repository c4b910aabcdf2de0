#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace nibblas {

/// `run` is work that is not told apart any further.
enum class Stage : uint8_t { pack, multiply, store, wait, run };

/// A stretch of one thread's time.
struct Span {
  Stage stage;
  std::string_view method;  ///< Such as a matmul tier's name. It outlives every sink.
  int worker;               ///< 0 is the calling thread.
  std::chrono::steady_clock::time_point begin;
  std::chrono::steady_clock::time_point end;
};

/// One call of an operator.
struct Operation {
  std::string name;
  std::string shapes = {};  ///< Of the inputs, as in msprof: "256,1024;1024,512".
  std::string types = {};
  std::string output_type = {};
  std::string kernel = {};
  std::string tiling = {};
  int64_t bytes = 0;      ///< Of its inputs and outputs.
  double operations = 0;  ///< Two for each multiply-add.
};

struct Context;

/// Receives an operator's spans, from all of its threads at once.
class TraceSink {
 public:
  virtual ~TraceSink() = default;
  virtual void record(const Span& span) noexcept = 0;

  /// A thread's whole share of a parallel loop (`run`), or the caller's `wait` at its end.
  virtual void record_loop(const Span& /*span*/) noexcept {}

  /// Returns the sink for this call's spans, whose end() is called when the call is over.
  virtual TraceSink* begin(const Operation& /*operation*/, const Context& /*context*/) {
    return this;
  }
  virtual void end() noexcept {}
};

}  // namespace nibblas
