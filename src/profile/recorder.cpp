#include "profile/recorder.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/memory.h"
#include "nibblas/profile.h"

namespace nibblas {
namespace {

double seconds_of(const Span& span) {
  return std::chrono::duration<double>(span.end - span.begin).count();
}

}  // namespace

/// One thread's part of one call.
struct alignas(kCacheLine) CallLane {
  std::thread::id thread = std::this_thread::get_id();
  StageTimes times;
  std::vector<Span> spans;
  std::vector<Span> loops;  // the outermost ones

  /// Splits the rest of `duration` between waiting and other work.
  void fill(double duration, bool is_caller) {
    double working = is_caller ? duration : 0;
    for (const Span& loop : loops) working += is_caller ? 0 : seconds_of(loop);
    const double named = std::accumulate(times.stages.begin(), times.stages.end(), 0.0);
    times[Stage::run] += std::max(working - named, 0.0);
    times[Stage::wait] += std::max(duration - std::max(working, named), 0.0);
  }
};

/// It lives from begin() to the matching end(). An operator that it calls counts as part of it.
class Recorder::Call final : public TraceSink {
 public:
  Call(Recorder& recorder, CallRecord record) : recorder_(recorder), record_(std::move(record)) {
    lane();
    record_.begin = Clock::now();
  }

  void record(const Span& span) noexcept override {
    CallLane& own = lane();
    own.times[span.stage] += seconds_of(span);
    if (span.stage == Stage::multiply) own.times.tiers[span.method] += seconds_of(span);
    if (recorder_.has_room_for_span()) own.spans.push_back(span);
  }

  void record_loop(const Span& span) noexcept override {
    if (span.stage == Stage::wait) return record(span);
    std::vector<Span>& loops = lane().loops;
    while (!loops.empty() && loops.back().begin >= span.begin) loops.pop_back();
    loops.push_back(span);
  }

  TraceSink* begin(const Operation& /*operation*/, const Context& /*context*/) override {
    ++depth_;
    return this;
  }

  void end() noexcept override {
    if (--depth_ > 0) return;
    record_.end = Clock::now();
    if (std::uncaught_exceptions() == exceptions_) hand_in();
    delete this;
  }

 private:
  CallLane& lane() {
    // An address can come back for another call, so the cache goes by serial number.
    thread_local std::pair<int64_t, CallLane*> cached = {-1, nullptr};
    if (cached.first == serial_) return *cached.second;
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(lanes_, std::this_thread::get_id(), &CallLane::thread);
    cached = {serial_, found != lanes_.end() ? &*found : &lanes_.emplace_back()};
    return *cached.second;
  }

  void hand_in() {
    const std::scoped_lock lock(recorder_.mutex_);
    Recording& all = recorder_.recording_;
    record_.threads = static_cast<int>(lanes_.size());
    record_.lane = recorder_.lane_of(lanes_.front().thread);
    for (CallLane& lane : lanes_) {
      lane.fill(record_.seconds(), &lane == &lanes_.front());
      record_.times.add(lane.times);
      for (const Span& loop : lane.loops) {
        if (recorder_.has_room_for_span()) lane.spans.push_back(loop);
      }
      const int number = recorder_.lane_of(lane.thread);
      for (const Span& span : lane.spans) all.spans.emplace_back(span).worker = number;
    }
    if (std::ssize(all.calls) < kMaxProfiledCalls) {
      all.calls.push_back(std::move(record_));
    } else {
      ++all.lost_calls;
    }
  }

  static inline std::atomic<int64_t> next_serial_ = 0;

  Recorder& recorder_;
  CallRecord record_;
  const int64_t serial_ = next_serial_++;
  const int exceptions_ = std::uncaught_exceptions();  // a call that fails is not listed
  std::atomic<int> depth_ = 1;
  std::mutex mutex_;
  std::deque<CallLane> lanes_;  // the caller's first
};

void StageTimes::add(const StageTimes& other) {
  for (size_t i = 0; i < stages.size(); ++i) stages[i] += other.stages[i];
  for (const auto& [tier, seconds] : other.tiers) tiers[tier] += seconds;
}

void Recorder::record(const Span& span) noexcept {
  if (!has_room_for_span()) return;
  const std::scoped_lock lock(mutex_);
  recording_.spans.emplace_back(span).worker = lane_of(std::this_thread::get_id());
}

TraceSink* Recorder::begin(const Operation& operation, const Context& context) {
  return new Call(*this, {operation, context.resolved_isa(), context.resolved_threads()});
}

Recording Recorder::recording() const {
  const std::scoped_lock lock(mutex_);
  Recording copy = recording_;
  copy.lanes = static_cast<int>(lanes_.size());
  copy.lost_spans = span_count_ > kMaxTracedSpans;
  return copy;
}

int Recorder::lane_of(std::thread::id thread) {
  return lanes_.try_emplace(thread, static_cast<int>(lanes_.size())).first->second;
}

bool Recorder::has_room_for_span() {
  return span_count_.load(std::memory_order_relaxed) <= kMaxTracedSpans &&
         span_count_.fetch_add(1, std::memory_order_relaxed) < kMaxTracedSpans;
}

}  // namespace nibblas
