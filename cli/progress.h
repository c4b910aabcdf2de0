#pragma once

#include <chrono>
#include <cstdint>

namespace nibblas::cli {

/// A bar on standard error, if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void advance(int64_t bytes);
  /// Call it before printing. The bar comes back when it next advances.
  void erase();

 private:
  double seconds() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t total_;
  int64_t done_ = 0;
  bool on_terminal_;
  bool visible_ = false;
  double drawn_at_ = 0;
};

}  // namespace nibblas::cli
