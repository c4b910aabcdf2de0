// A recording as text.
#pragma once

#include <functional>
#include <string>

#include "profile/recorder.h"

namespace nibblas {

struct ProfileView {
  const Recording& recording;
  int rank;
  /// A time on the axis that all ranks share.
  std::function<double(Clock::time_point)> microseconds;
  /// The operations a second that a call's threads could do.
  std::function<double(const CallRecord&)> peak;
};

std::string op_summary(const ProfileView& view);
std::string text_summary(const ProfileView& view);
std::string trace_text(const ProfileView& view);

}  // namespace nibblas
