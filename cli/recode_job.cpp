#include "recode_job.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <print>

#include "progress.h"
#include "text.h"

namespace nibblas::cli {
namespace {

std::string describe(const Deviation& deviation) {
  const double error = deviation.relative_rms();
  std::string text = error == 0
                         ? "no error"
                         : std::format("rms error {:.2f}% ({:.1f} dB), largest {:.3g}", 100 * error,
                                       20 * std::log10(1 / error), deviation.largest);
  if (deviation.non_finite > 0) text += std::format("; {} not finite", deviation.non_finite);
  return text;
}

std::string describe(const Step& step, const std::optional<Deviation>& deviation) {
  if (!step.left_because.empty()) return "left: " + step.left_because;
  return "to " + type_name(step.to) + (step.transposes ? ", transposed" : "") +
         (deviation ? ", " + describe(*deviation) : "");
}

/// Prints a line for each tensor, and returns the deviation of them all.
std::optional<Deviation> recode_and_report(const RecodeJob& job,
                                           std::span<const StoredTensor> tensors,
                                           const RecodePlan& plan,
                                           std::span<const TensorSink> sinks) {
  std::vector<RecodeTask> tasks(tensors.size());
  for (size_t i = 0; i < tasks.size(); ++i)
    tasks[i] = {tensors[i], plan[i].to, sinks[i], plan[i].transposes};
  const size_t width = name_width(tensors);
  ProgressBar bar(total_bytes(tensors));
  std::optional<Deviation> total;
  RecodeOptions options = job.options;
  options.progress = [&](int64_t bytes) { bar.advance(bytes); };
  options.done = [&](size_t i, const std::optional<Deviation>& deviation) {
    if (deviation) (total ? *total : total.emplace()) += *deviation;
    const TensorSpec& from = tensors[i].spec;
    bar.erase();
    std::println("{:<{}}  {:<24}  {}", printable(tensors[i].name), width,
                 printable(type_name(from)) + " " + to_string(shape_of(from)),
                 printable(describe(plan[i], deviation)));
  };
  recode(tasks, options, job.context);
  return total;
}

/// Shards may go to a folder that is not there yet, whose name looks like a raw file's.
bool is_for_whole_checkpoint(const RecodeJob& job) {
  const InputFlags& input = job.input;
  const OutputFlags& output = job.output;
  if (!input.file.is_whole_checkpoint() || input.scales || output.splits_parts()) return false;
  return output.file.is_whole_checkpoint() ||
         ((input.file.kind == FileKind::sharded || job.convention) &&
          output.file.kind == FileKind::raw);
}

ModelOptions model_options(const RecodeJob& job, Convention convention) {
  if (job.output.file.kind == FileKind::safetensors) return {convention};
  const std::filesystem::path input = absolute(job.input.file.path);
  return {convention, is_directory(input) ? input : input.parent_path()};
}

void run_on_checkpoint(const RecodeJob& job, const Planner& planner) {
  Checkpoint checkpoint = Inputs().open_whole(job.input.file);
  if (job.joins_parts || job.convention) checkpoint = join_parts(std::move(checkpoint));
  const std::vector<StoredTensor>& tensors = checkpoint.tensors;
  const RecodePlan plan = planner(tensors);
  std::vector<TensorSpec> specs;
  size_t recoded = 0;
  int64_t bytes = 0;
  for (size_t i = 0; i < plan.size(); ++i) {
    bytes += stored_bytes(specs.emplace_back(plan[i].to));
    if (!plan[i].left_because.empty()) continue;
    job.input.check_agrees(tensors[i].spec, tensors[i].name);
    ++recoded;
  }
  std::optional<Deviation> total;
  const auto fill = [&](std::span<const TensorSink> sinks) {
    total = recode_and_report(job, tensors, plan, sinks);
  };
  if (job.convention) {
    write_model(job.output.file.path, checkpoint, specs, model_options(job, *job.convention), fill);
  } else {
    write_checkpoint(job.output.file.path, checkpoint, specs, fill);
  }
  std::println("{} done and {} left{}", counted(recoded, "tensor"), plan.size() - recoded,
               total ? "; in all, " + describe(*total) : "");
  std::println("wrote {}, {}", job.output.file.text, describe_size(bytes));
}

void run_on_tensor(const RecodeJob& job, const Planner& planner) {
  Inputs inputs;
  const StoredTensor tensor = inputs.open(job.input);
  const RecodePlan plan = planner({&tensor, 1});
  Output output(job.output, {tensor.name, plan.front().to}, inputs);
  recode_and_report(job, {&tensor, 1}, plan, {&output.sink(), 1});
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
  if (is_for_whole_checkpoint(*this)) return run_on_checkpoint(*this, planner);
  if (convention) throw ValueError("--convention is for a whole checkpoint, in and out");
  run_on_tensor(*this, planner);
}

}  // namespace nibblas::cli
