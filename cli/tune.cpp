#include "nibblas/tune.h"

#include <csignal>
#include <format>
#include <print>

#include "commands.h"
#include "nibblas/error.h"
#include "nibblas/file.h"
#include "progress.h"
#include "text.h"

namespace nibblas::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kCannotWrite = 255;  // as in mstuner_catlass
constexpr int kInterrupted = 128 + SIGINT;

volatile std::sig_atomic_t interrupted = 0;

/// The first Ctrl-C ends the search, and a second one the program.
void catch_one_interrupt() {
  std::signal(SIGINT, [](int) {
    interrupted = 1;
    std::signal(SIGINT, SIG_DFL);
  });
}

class Tune : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Search a matmul's tilings, on this CPU or in the Ascend model",
                   "nibblas tune --m=512 --n=5760 --k=2880 --B=mxfp4:packed --output=result.csv\n"
                   "  nibblas tune --chip=ascend950pr --kernels=43_ascend950_basic_matmul");
    flags.value("--m", "N", "Default: 256", request_.m, parse_size);
    flags.value("--n", "N", "Default: 512", request_.n, parse_size);
    flags.value("--k", "N", "Default: 1024", request_.k, parse_size);
    flags.value("--A", "TYPE:LAYOUT", "Such as bf16:row. On the CPU, the default is mxfp4:row",
                request_.a, as_typed);
    flags.value("--B", "TYPE:LAYOUT", "Also column or packed. The default type is A's", request_.b,
                as_typed);
    flags.value("--C", "TYPE:LAYOUT", "The output. On the CPU, the default is fp32:row", request_.c,
                as_typed);
    flags.value("--kernels", "TEXT", "Only cases whose description holds this", request_.kernels,
                as_typed);
    flags.value("--group_count,--group-count", "N", "Tune a grouped matmul", request_.group_count,
                parse_size);
    flags.value("--device", "N", "Only repeated in the report", request_.device, parse_size);
    flags.path("--output", "A CSV file of every case", output_);
    flags.value("--chip", "NAME", "Predict for this Ascend chip, and store nothing", chip_,
                ascend::find_chip);
    flags.value("--seconds", "X", "The time budget. Default: 60", seconds_, parse_number);
    flags.toggle("--exhaustive", "Time every candidate, not the most promising tenth",
                 options_.exhaustive);
    flags.toggle("--no-store", "Do not keep the winner", no_store_);
    flags.value("--data", "KIND", "As for nibblas sample. Default: gaussian", data_,
                parse_sample_data);
    flags.value("--accumulate", "fast|exact", "As for nibblas matmul", accumulate_,
                parse_accumulate);
    flags.machine(context_);
    flags.unknown_words(ignored_);
  }

  int run() override {
    if (chip_ && (seconds_ || data_ || accumulate_ || options_.exhaustive ||
                  context_.threads != 0 || context_.isa)) {
      throw ValueError(
          "--seconds, --exhaustive, --data, --accumulate, --threads and --isa are for "
          "the CPU, and do not go with --chip");
    }
    fs::path csv;
    try {
      if (output_) csv = checked_output(*output_);
    } catch (const std::exception& error) {
      std::println("[ERROR] {}", printable(error.what()));
      return kCannotWrite;
    }
    for (const std::string& word : ignored_) {
      std::println(stderr, "[WARN ] ignored the unknown argument {}", printable(word));
    }

    const TuneReport report = chip_ ? tune(*chip_, request_) : measure();
    if (output_) write_csv(report, csv);
    std::println("{}", to_string(report, csv));
    const bool has_failure = std::ranges::count(report.cases, 0.0, &TuneCase::microseconds) > 0;
    return interrupted != 0 ? kInterrupted : has_failure ? kMismatch : 0;
  }

 private:
  /// Fails before the search, not after it.
  static fs::path checked_output(const std::string& text) {
    if (text.empty() || text.ends_with('/')) throw FileError("--output must name a file");
    const fs::path path = fs::absolute(text.ends_with(".csv") ? text : text + ".csv");
    if (fs::is_symlink(path) || fs::is_directory(path))
      throw FileError(std::format("{} is a link or a folder", path.string()));
    const OutputFile trial(path);
    return path;
  }

  TuneReport measure() {
    options_.seconds = seconds_.value_or(options_.seconds);
    options_.data = data_.value_or(options_.data);
    options_.accumulate = accumulate_.value_or(options_.accumulate);
    options_.store = !no_store_;
    options_.should_stop = [] { return interrupted != 0; };
    std::optional<ProgressBar> bar;
    options_.on_progress = [&](int64_t timed, int64_t planned) {
      if (!bar) bar.emplace(planned, "case");
      bar->advance(timed);
    };
    catch_one_interrupt();
    return tune(request_, options_, context_);
  }

  TuneRequest request_;
  TuneOptions options_;
  std::optional<std::string> output_;
  std::optional<ascend::Chip> chip_;
  std::optional<double> seconds_;
  std::optional<SampleData> data_;
  std::optional<Accumulate> accumulate_;
  bool no_store_ = false;
  std::vector<std::string> ignored_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_tune() { return std::make_unique<Tune>(); }

}  // namespace nibblas::cli
