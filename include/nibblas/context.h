#pragma once

#include <functional>
#include <optional>

#include "nibblas/machine.h"
#include "nibblas/trace.h"

namespace nibblas {

class TuningTable;

inline constexpr int kMaxThreads = 1024;

/// Where and how an operator runs. It never changes an exact result.
struct Context {
  /// 0 means available_threads(). Small jobs use fewer.
  int threads = 0;

  /// Unset means the one that NIBBLAS_ISA names, or else the fastest.
  std::optional<Isa> isa = {};

  /// Runs on the calling thread after each of its tiles. If it throws, the operator stops and
  /// rethrows, and its output is incomplete.
  std::function<void()> between_tiles = {};

  TraceSink* trace = nullptr;

  /// Where matmul looks for a tuned tiling, and tune() puts it. Null means stored_tunings().
  TuningTable* tuning = nullptr;

  /// The settings with defaults filled in. They throw ValueError if a setting cannot be used.
  int resolved_threads() const;
  Isa resolved_isa() const;
};

}  // namespace nibblas
