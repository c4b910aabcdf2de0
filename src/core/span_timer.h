#pragma once

#include <chrono>
#include <string_view>

#include "nibblas/trace.h"

namespace nibblas {

/// Cuts one worker's time into back-to-back spans. Without a sink it does nothing.
class SpanTimer {
 public:
  SpanTimer(TraceSink* sink, int worker) : sink_(sink), worker_(worker) {
    if (sink_ != nullptr) begin_ = std::chrono::steady_clock::now();
  }

  /// Ends the current span under this name and starts the next.
  void lap(Stage stage, std::string_view method) {
    if (sink_ == nullptr) return;
    const auto end = std::chrono::steady_clock::now();
    sink_->record({stage, method, worker_, begin_, end});
    begin_ = end;
  }

 private:
  TraceSink* sink_;
  int worker_;
  std::chrono::steady_clock::time_point begin_;
};

}  // namespace nibblas
