#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "core/float_mode.h"

namespace nibblas {
namespace {

using Clock = std::chrono::steady_clock;

// A child inherits OpenMP's pool without its threads and would wait for them forever.
[[gnu::constructor]] void release_pool_before_forks() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace

int workers_for(double nanoseconds, const Context& context) {
  constexpr double kLeastShare = 6000;  // several times the cost of waking a spinning thread
  const double useful = nanoseconds / kLeastShare;
  if (useful < 2 && context.threads == 0) return 1;
  return static_cast<int>(std::clamp<double>(useful, 1, context.resolved_threads()));
}

void parallel_for(int64_t count, int workers, const Context& context,
                  const std::function<void(int64_t, int)>& body) {
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;

  TraceSink* const trace = context.trace;
  const auto now = [trace] { return trace != nullptr ? Clock::now() : Clock::time_point(); };
  Clock::time_point caller_done;

  const auto work = [&](int worker) {
    const DefaultFloatMode float_mode;
    const Clock::time_point begin = now();
    try {
      for (int64_t index = next++; index < count; index = next++) {
        body(index, worker);
        if (worker == 0 && context.between_tiles) context.between_tiles();
      }
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
    if (trace == nullptr) return;
    trace->record_loop({Stage::run, "", worker, begin, now()});
    if (worker == 0) caller_done = now();
  };

  if (workers <= 1 || count <= 1) {
    work(0);
  } else {
    // The team is always whole, because libgomp ends the threads that a smaller one leaves out.
    const int team = std::max(workers, context.resolved_threads());
#pragma omp parallel num_threads(team)
    if (omp_get_thread_num() < workers) work(omp_get_thread_num());
    if (trace != nullptr) trace->record_loop({Stage::wait, "for threads", 0, caller_done, now()});
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace nibblas
