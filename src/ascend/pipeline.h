#pragma once

#include <array>
#include <span>
#include <vector>

#include "ascend/traffic.h"

namespace nibblas::ascend {

enum Pipe : uint8_t { kMac, kScalar, kMte1, kMte2, kFixpipe };
inline constexpr std::string_view kPipeNames[] = {"mac", "scalar", "mte1", "mte2", "fixpipe"};

/// One instruction. Times here are in cycles.
struct Event {
  Pipe pipe;
  std::string_view name;
  double begin;
  double end;
};

inline constexpr size_t kMaxEvents = 100'000;

struct CoreTime {
  double total = 0;
  std::array<double, std::size(kPipeNames)> busy = {};
  /// The same without the latency that shows only when a pipe has stood idle.
  std::array<double, std::size(kPipeNames)> load = {};
};

/// Runs one core through its tiles. `events`, if given, receives the first kMaxEvents.
CoreTime simulate_core(const Kernel& kernel, const Feed& a, const Feed& b,
                       std::span<const Tile> tiles, std::span<const Wave> waves,
                       std::vector<Event>* events = nullptr);

/// The instructions of the slowest core.
std::vector<Event> trace_slowest_core(const Kernel& kernel);

}  // namespace nibblas::ascend
