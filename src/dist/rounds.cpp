#include "nibblas/dist/rounds.h"

#include <vector>

#include "core/check.h"
#include "dist/job.h"

namespace nibblas::dist {
namespace {

class Schedule {
 public:
  Schedule(Job& job, std::span<const Step> steps) : job_(job), steps_(steps), next_(steps.size()) {}

  bool is_finished() const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (is_pending(i)) return false;
    }
    return true;
  }

  /// Runs one round, if any can run.
  bool advance() {
    const size_t i = first_ready();
    if (i == steps_.size()) return false;
    const Recorded recorded(job_, steps_[i].name, next_[i]);
    steps_[i].run(next_[i]++);
    job_.progress_if_due();
    return true;
  }

  void wait() {
    const Recorded recorded(job_, "wait");
    job_.wait_until([&] { return first_ready() < steps_.size(); }, [&] { return culprits(); });
  }

 private:
  bool is_pending(size_t i) const { return next_[i] < steps_[i].rounds; }
  int next_flag(size_t i) const { return *steps_[i].first_flag + next_[i]; }

  size_t first_ready() const {
    size_t i = 0;
    while (i < steps_.size() &&
           !(is_pending(i) && (!steps_[i].first_flag || job_.arrived(next_flag(i))))) {
      ++i;
    }
    return i;
  }

  /// Those of the lowest flag: a rank that is late with a higher one may be waiting for them too.
  std::vector<int> culprits() const {
    int flag = kFlags;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (is_pending(i)) flag = std::min(flag, next_flag(i));
    }
    return job_.missing(flag);
  }

  Job& job_;
  std::span<const Step> steps_;
  std::vector<int> next_;
};

}  // namespace

void run_rounds(Window& window, std::initializer_list<Step> steps) {
  for (const Step& step : steps) {
    if (step.first_flag && (*step.first_flag < 0 || step.rounds > kFlags - *step.first_flag)) {
      fail("step {} has {} rounds from flag {}, but flags are 0 to {}", step.name, step.rounds,
           *step.first_flag, kFlags - 1);
    }
  }
  Schedule schedule(job_of(window), {steps.begin(), steps.size()});
  while (!schedule.is_finished()) {
    if (!schedule.advance()) schedule.wait();
  }
}

}  // namespace nibblas::dist
