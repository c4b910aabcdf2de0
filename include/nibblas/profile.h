// Where the time of each operator goes. See docs/profiling.md.
#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "nibblas/context.h"

namespace nibblas {

/// Past these, a profile keeps its totals but loses detail, and says so.
inline constexpr int64_t kMaxTracedSpans = 500'000;
inline constexpr int64_t kMaxProfiledCalls = 100'000;

/// Records the operators that run with sink() as their Context's `trace`, on any threads.
class Profile {
 public:
  /// `rank` tells apart the processes that write to one folder. Unset means the one that MPI's
  /// launcher gave this process, if any.
  explicit Profile(std::optional<int> rank = {});
  ~Profile();

  TraceSink* sink() const;

  /// A few lines for each kind of call that has ended, which name the stage that limits it. The
  /// first use after a matmul measures the machine's peak, in a fifth of a second.
  std::string summary() const;

  /// Writes op_summary.csv, its .meta.json, summary.txt and trace.json. A rank writes them to
  /// rank_N/, and joins all ranks' tables and traces in `folder` itself.
  void write(const std::filesystem::path& folder) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Profiles what runs with `context` until the scope ends, and then writes to `folder`.
class ProfileScope {
 public:
  /// Makes the folder at once, and throws FileError if it cannot.
  ProfileScope(Context& context, std::filesystem::path folder, std::optional<int> rank = {});
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  /// Finishes, unless an exception is passing. A failure goes to standard error.
  ~ProfileScope();

  /// Ends the scope early, and returns the summary. It throws if the files cannot be written.
  std::string finish();

 private:
  Context& context_;
  std::filesystem::path folder_;
  Profile profile_;
  TraceSink* outer_;
  int exceptions_ = std::uncaught_exceptions();
  bool is_finished_ = false;
};

}  // namespace nibblas
