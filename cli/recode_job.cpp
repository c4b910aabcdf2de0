#include "recode_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "progress.h"
#include "text.h"

namespace nibblas::cli {
namespace {

std::string describe(const Deviation& deviation) {
  const double error = deviation.relative_rms();
  std::string text = error == 0
                         ? "no error"
                         : fmt::format("rms error {:.2f}% ({:.1f} dB), largest {:.3g}", 100 * error,
                                       20 * std::log10(1 / error), deviation.largest);
  if (deviation.non_finite > 0) text += fmt::format("; {} not finite", deviation.non_finite);
  return text;
}

/// Recodes tensors, and prints a line for each.
class Reporter {
 public:
  Reporter(const RecodeJob& job, std::span<const StoredTensor> tensors)
      : job_(job), read_(total_bytes(tensors)), name_width_(name_width(tensors)), bar_(read_) {}

  void run(const StoredTensor& tensor, const Step& step, const TensorSink& sink) {
    RecodeOptions options = job_.options;
    options.progress = [&](int64_t bytes) { bar_.advance(bytes); };
    const auto deviation = recode(tensor, step.to, sink, options, job_.context);
    const bool is_left = !step.left_because.empty();
    std::string outcome = is_left ? "left: " + step.left_because : "to " + type_name(step.to);
    if (deviation) {
      outcome += ", " + describe(*deviation);
      (total_ ? *total_ : total_.emplace()) += *deviation;
    }
    ++(is_left ? left_ : recoded_);
    written_ += stored_bytes(step.to);
    bar_.erase();
    fmt::print("{:<{}}  {:<24}  {}\n", printable(tensor.name), name_width_,
               printable(type_name(tensor.spec)) + " " + to_string(shape_of(tensor.spec)),
               printable(outcome));
  }

  void print_totals() const {
    fmt::print("{} done and {} left{}\n", counted(recoded_, "tensor"), left_,
               total_ ? "; in all, " + describe(*total_) : "");
    fmt::print("wrote {}: {} from {} in {:.2f} s\n", job_.output.file.text, describe_size(written_),
               describe_size(read_), bar_.seconds());
  }

 private:
  const RecodeJob& job_;
  int64_t read_;
  int64_t written_ = 0;
  size_t name_width_;
  size_t recoded_ = 0;
  size_t left_ = 0;
  std::optional<Deviation> total_;
  ProgressBar bar_;
};

/// Shards may go to a folder that is not there yet, whose name looks like a raw file's.
bool is_for_whole_checkpoint(const InputFlags& input, const OutputFlags& output) {
  if (!input.file.is_whole_checkpoint() || input.scales || output.splits_parts()) return false;
  return output.file.is_whole_checkpoint() ||
         (input.file.kind == FileKind::sharded && output.file.kind == FileKind::raw);
}

void run_on_checkpoint(const RecodeJob& job, const Planner& planner) {
  const Checkpoint checkpoint = Inputs().open_whole(job.input.file);
  const std::vector<StoredTensor>& tensors = checkpoint.tensors;
  const RecodePlan plan = planner(tensors);
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].left_because.empty()) job.input.check_agrees(tensors[i].spec, tensors[i].name);
    specs.push_back(plan[i].to);
  }
  Reporter reporter(job, tensors);
  write_checkpoint(job.output.file.path, checkpoint, specs, [&](size_t i, const TensorSink& sink) {
    reporter.run(tensors[i], plan[i], sink);
  });
  reporter.print_totals();
}

void run_on_tensor(const RecodeJob& job, const Planner& planner) {
  Inputs inputs;
  const StoredTensor tensor = inputs.open(job.input);
  const Step step = planner({&tensor, 1}).front();
  Output output(job.output, {tensor.name, step.to}, inputs);
  Reporter(job, {&tensor, 1}).run(tensor, step, output.sink());
  output.commit();
}

}  // namespace

void RecodeJob::declare(Flags& flags) {
  flags.list("--include", "PATTERN", "Take the tensors whose whole name matches, as '*.mlp.*' may",
             selection.include);
  flags.list("--exclude", "PATTERN", "Copy those that match as they are", selection.exclude);
  flags.context(context);
}

void RecodeJob::run(const Planner& planner) const {
  (is_for_whole_checkpoint(input, output) ? run_on_checkpoint : run_on_tensor)(*this, planner);
}

}  // namespace nibblas::cli
