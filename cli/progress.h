#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace nibblas::cli {

/// A bar on standard error, if that is a terminal.
class ProgressBar {
 public:
  /// It counts bytes, unless `unit` names something else.
  explicit ProgressBar(int64_t total, std::string_view unit = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void advance(int64_t count);
  /// Call it before printing. The bar comes back when it next advances.
  void erase();

 private:
  double seconds() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t total_;
  std::string total_text_;
  int64_t done_ = 0;
  bool on_terminal_;
  bool visible_ = false;
  double drawn_at_ = 0;
};

}  // namespace nibblas::cli
