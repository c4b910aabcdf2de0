#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "nibblas/dist/window.h"

namespace nibblas::dist {

inline constexpr int kMaxRounds = kFlags / 2;

/// Work that is done once in each round, in order.
struct Step {
  std::string_view name;  ///< For the timeline.
  int rounds = 1;
  /// If set, round i runs only once flag first_flag + i has arrived.
  std::optional<int> first_flag = {};
  std::function<void(int round)> run;
};

/// Runs every round of every step. Each time it takes the first step in the list that can run, and
/// it waits only if none can.
void run_rounds(Window& window, std::initializer_list<Step> steps);

}  // namespace nibblas::dist
