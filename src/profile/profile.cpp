#include "nibblas/profile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/check.h"
#include "io/reports.h"
#include "nibblas/file.h"
#include "nibblas/matmul.h"
#include "profile/tables.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

constexpr int kHighestRank = 99'999;

std::optional<int> read_count(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && value >= 0 ? std::optional(value)
                                                                 : std::nullopt;
}

std::optional<int> from_environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* text = std::getenv(name)) return read_count(text);
  }
  return {};
}

/// Keeps other processes out of a folder, where its file system allows.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

 private:
  int descriptor_;
};

/// Each rank joins those that have finished, so the last one joins them all.
void join_ranks(const fs::path& folder, int ranks) {
  const FolderLock lock(folder);
  std::map<int, fs::path> parts;
  for (const fs::path& part : fs::directory_iterator(folder)) {
    const std::string name = part.filename();
    const auto rank = name.starts_with("rank_") ? read_count(name.substr(5)) : std::nullopt;
    if (rank && *rank < ranks && fs::exists(part / "trace.json")) parts[*rank] = part;
  }
  std::string table;
  TraceFile trace(measured_origin());
  for (const auto& [rank, part] : parts) {
    const std::string rows = read_text(part / "op_summary.csv");
    table.append(rows, table.empty() ? 0 : rows.find('\n') + 1);
    trace.merge(read_text(part / "trace.json"));
  }
  write_csv(folder / "op_summary.csv", table, measured_origin());
  write_text(folder / "trace.json", trace.finish());
}

}  // namespace

struct Profile::State {
  std::optional<int> rank;
  Recorder recorder;
  Clock::time_point start = Clock::now();
  /// The time of day, which the machines of a cluster agree on.
  std::chrono::nanoseconds start_of_day =
      std::chrono::system_clock::now().time_since_epoch() % std::chrono::days(1);
  std::mutex peak_mutex;
  std::map<std::pair<Isa, int>, double> peaks;

  ProfileView view(const Recording& recording) {
    const auto microseconds = [this](Clock::time_point time) {
      return std::chrono::duration<double, std::micro>(time - start + start_of_day).count();
    };
    const auto peak = [this](const CallRecord& call) {
      const std::scoped_lock lock(peak_mutex);
      double& known = peaks[{call.isa, call.allowed_threads}];
      if (known == 0) known = measure_int8_peak({.threads = call.allowed_threads, .isa = call.isa});
      return known;
    };
    return {recording, rank.value_or(0), microseconds, peak};
  }
};

Profile::Profile(std::optional<int> rank) : state_(std::make_unique<State>()) {
  state_->rank = rank ? rank : from_environment({"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"});
  const int number = state_->rank.value_or(0);
  if (number < 0 || number > kHighestRank)
    fail("a rank must be 0 to {}, not {}", kHighestRank, number);
}

Profile::~Profile() = default;

TraceSink* Profile::sink() const { return &state_->recorder; }

std::string Profile::summary() const {
  return text_summary(state_->view(state_->recorder.recording()));
}

void Profile::write(const fs::path& folder) const {
  const Recording recording = state_->recorder.recording();
  const ProfileView view = state_->view(recording);
  const fs::path own = state_->rank ? folder / std::format("rank_{}", view.rank) : folder;
  write_csv(own / "op_summary.csv", op_summary(view), measured_origin());
  write_text(own / "summary.txt", text_summary(view) + '\n');
  write_text(own / "trace.json", trace_text(view));
  if (!state_->rank) return;
  // Ranks past this job's size are left over from an earlier one.
  const int ranks = from_environment({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}).value_or(0);
  try {
    join_ranks(folder, ranks > view.rank ? ranks : kHighestRank + 1);
  } catch (const fs::filesystem_error& error) {
    fail<FileError>("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

ProfileScope::ProfileScope(Context& context, fs::path folder, std::optional<int> rank)
    : context_(context), folder_(std::move(folder)), profile_(rank), outer_(context.trace) {
  make_folder(folder_);
  context_.trace = profile_.sink();
}

ProfileScope::~ProfileScope() {
  if (is_finished_) return;
  context_.trace = outer_;
  if (std::uncaught_exceptions() > exceptions_) return;
  try {
    finish();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nibblas: the profile was not written: %s\n", error.what());
  }
}

std::string ProfileScope::finish() {
  if (!std::exchange(is_finished_, true)) context_.trace = outer_;
  profile_.write(folder_);
  return profile_.summary();
}

}  // namespace nibblas
