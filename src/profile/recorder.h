#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "nibblas/context.h"

namespace nibblas {

using Clock = std::chrono::steady_clock;

inline constexpr std::string_view kStageNames[] = {"pack", "multiply", "store", "wait", "other"};

/// The seconds of a call's threads, added up. By Stage, they come to its duration times its
/// threads.
struct StageTimes {
  std::array<double, std::size(kStageNames)> stages = {};
  std::map<std::string_view, double> tiers;

  double& operator[](Stage stage) { return stages[static_cast<size_t>(stage)]; }
  void add(const StageTimes& other);
};

struct CallRecord {
  Operation operation;
  Isa isa = Isa::portable;
  int allowed_threads = 1;
  int threads = 1;
  int lane = 0;
  Clock::time_point begin = {};
  Clock::time_point end = {};
  StageTimes times = {};

  double seconds() const { return std::chrono::duration<double>(end - begin).count(); }
};

struct Recording {
  std::vector<CallRecord> calls;
  /// Each one's `worker` is its lane: the threads are numbered as they first appear.
  std::vector<Span> spans;
  int lanes = 0;
  int64_t lost_calls = 0;
  bool lost_spans = false;
};

/// Gives each call a sink of its own, in which no two threads share a lock.
class Recorder final : public TraceSink {
 public:
  /// Spans outside any call reach only the trace.
  void record(const Span& span) noexcept override;
  void record_loop(const Span& span) noexcept override { record(span); }
  TraceSink* begin(const Operation& operation, const Context& context) override;

  Recording recording() const;

 private:
  class Call;

  /// The caller holds the mutex.
  int lane_of(std::thread::id thread);
  bool has_room_for_span();

  mutable std::mutex mutex_;
  Recording recording_;
  std::map<std::thread::id, int> lanes_;
  std::atomic<int64_t> span_count_ = 0;
};

}  // namespace nibblas
