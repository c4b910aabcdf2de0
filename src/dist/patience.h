#pragma once

#include <chrono>

namespace nibblas::dist {

using Clock = std::chrono::steady_clock;

/// Paces one wait: it spins, then yields, then sleeps.
class Patience {
 public:
  /// A rank that shares its core gives it up at once, as the rank it waits for may need it.
  Patience(double timeout, bool shares_core);

  /// Passes a moment. Returns whether the wait is long enough by now for slower checks.
  bool pause();
  bool exhausted() const { return waited_.count() > timeout_; }

 private:
  double timeout_;
  bool shares_core_;
  Clock::time_point last_ = Clock::now();
  std::chrono::duration<double> waited_{0};
};

}  // namespace nibblas::dist
