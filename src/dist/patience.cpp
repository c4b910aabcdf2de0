#include "dist/patience.h"

#include <algorithm>
#include <thread>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nibblas::dist {

using namespace std::chrono_literals;

Patience::Patience(double timeout, bool shares_core)
    : timeout_(timeout), shares_core_(shares_core) {}

bool Patience::pause() {
  const Clock::time_point now = Clock::now();
  // Time for which the whole job was suspended is no rank's fault.
  waited_ += std::min<Clock::duration>(now - last_, 100ms);
  last_ = now;
  if (!shares_core_ && waited_ < 100us) {
#if defined(__x86_64__)
    _mm_pause();
#else
    asm volatile("yield");
#endif
    return false;
  }
  // A sleep overshoots by about 100 microseconds, which is 1% of the longer of these.
  if (waited_ < (shares_core_ ? 200us : 10ms)) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(50us);
  }
  return true;
}

}  // namespace nibblas::dist
