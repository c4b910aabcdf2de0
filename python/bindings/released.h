
#pragma once

#include <chrono>

#include "bindings.h"
#include "core/check.h"
#include "nibblas/profile.h"

namespace nibblas::python {

using Threads = nb::handle;

inline constexpr char kProfileCapsule[] = "nibblas._core.active_profile";

/// The one that `with nibblas.profile()` has open. The GIL guards it, and a capsule shares it with
/// the other extension modules.
inline std::shared_ptr<Profile>& active_profile() {
  static void* slot = nullptr;
  if (slot == nullptr) slot = PyCapsule_Import(kProfileCapsule, 0);
  if (slot == nullptr) throw nb::python_error();
  return *static_cast<std::shared_ptr<Profile>*>(slot);
}

/// Runs an operator without the GIL. Ctrl-C stops it between tiles.
template <class Run>
auto released(Threads thread_count, Run run) {
  const auto threads = optional_argument<int>(thread_count, "threads");
  using Clock = std::chrono::steady_clock;
  if (threads && *threads < 1) fail("threads must be None or at least 1, not {}", *threads);
  Clock::time_point checked;
  const auto check_signals = [&checked] {
    const Clock::time_point now = Clock::now();
    if (checked == Clock::time_point()) checked = now;
    // Taking the GIL can mean waiting for another thread, so it is done rarely.
    if (now - checked < std::chrono::milliseconds(100)) return;
    checked = now;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const std::shared_ptr<Profile> profile = active_profile();
  const nb::gil_scoped_release no_gil;
  return run(Context{.threads = threads.value_or(0),
                     .between_tiles = check_signals,
                     .trace = profile ? profile->sink() : nullptr});
}

}  // namespace nibblas::python
