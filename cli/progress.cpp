#include "progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <print>
#include <string>
#include <utility>

#include "text.h"

namespace nibblas::cli {

ProgressBar::ProgressBar(int64_t total, std::string_view unit)
    : total_(total),
      total_text_(unit.empty() ? describe_size(total) : counted(total, unit)),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::advance(int64_t count) {
  constexpr int kWidth = 30;
  constexpr double kSecondsPerFrame = 0.1;
  done_ = std::min(done_ + count, total_);
  if (!on_terminal_ || done_ == 0 || (visible_ && seconds() < drawn_at_ + kSecondsPerFrame)) return;
  visible_ = true;
  drawn_at_ = seconds();
  const double share = static_cast<double>(done_) / static_cast<double>(total_);
  std::print(stderr, "\r[{:<{}}] {:3.0f}% of {}, {:.0f} s left\x1b[K",
             std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share,
             total_text_, drawn_at_ * (1 - share) / share);
}

void ProgressBar::erase() {
  if (std::exchange(visible_, false)) std::fputs("\r\x1b[K", stderr);
}

double ProgressBar::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace nibblas::cli
