#include "profile/tables.h"

#include <algorithm>
#include <format>
#include <numeric>
#include <tuple>

#include "io/json.h"
#include "io/reports.h"
#include "nibblas/profile.h"

namespace nibblas {
namespace {

constexpr std::string_view kStageWords[] = {"packing", "multiplying", "storing", "waiting",
                                            "other work"};

double total(const StageTimes& times) {
  return std::max(std::accumulate(times.stages.begin(), times.stages.end(), 0.0), 1e-12);
}

/// The one that took longest comes first.
std::string tiers_of(const StageTimes& times) {
  std::vector<std::pair<std::string_view, double>> tiers(times.tiers.begin(), times.tiers.end());
  std::ranges::sort(tiers, std::greater(), [](const auto& tier) { return tier.second; });
  std::string text;
  for (const auto& [tier, seconds] : tiers) text.append(text.empty() ? "" : ";").append(tier);
  return text;
}

std::string kernel_of(const CallRecord& call) {
  const std::string& kernel = call.operation.kernel;
  return std::format("{}{}{}", name(call.isa), kernel.empty() ? "" : " ", kernel);
}

/// The calls of one operator on the same shapes and types.
struct Group {
  const CallRecord* first = nullptr;
  int64_t count = 0;
  double seconds = 0;
  StageTimes times;
};

std::string describe(const Group& group, const ProfileView& view) {
  const CallRecord& call = *group.first;
  const Operation& operation = call.operation;
  const double each = group.seconds / static_cast<double>(group.count);
  std::string text = operation.name;
  if (!operation.types.empty())
    text += std::format(" {} ({} to {})", operation.shapes, operation.types, operation.output_type);
  text += std::format(": {} x {:.3f} ms, {:.1f} GB/s", group.count, each * 1e3,
                      static_cast<double>(operation.bytes) / each * 1e-9);
  if (operation.operations > 0) {
    const double rate = operation.operations / each;
    text += std::format(", {:.1f} GOP/s, {:.1f}% of the int8 peak", rate * 1e-9,
                        100 * rate / view.peak(call));
  }
  const auto& stages = group.times.stages;
  const bool is_staged = !group.times.tiers.empty();
  const auto word = [&](size_t stage) {
    return stage == static_cast<size_t>(Stage::run) && !is_staged ? "its kernel"
                                                                  : kStageWords[stage];
  };
  text +=
      std::format("\n  limited by {}:", word(std::ranges::max_element(stages) - stages.begin()));
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage] > 0)
      text += std::format(" {} {:.1f}%,", word(stage), 100 * stages[stage] / total(group.times));
  }
  return std::format("{} on {} thread{} with {}{}{}\n", text, call.threads,
                     call.threads == 1 ? "" : "s", kernel_of(call), is_staged ? ", tier " : "",
                     tiers_of(group.times));
}

}  // namespace

std::string op_summary(const ProfileView& view) {
  std::vector<std::string> header = {
      "Rank",      "Op Name",      "Task Start Time(us)", "Task Duration(us)",
      "Block Num", "Input Shapes", "Input Data Types",    "Output Data Types"};
  for (const std::string_view stage : kStageNames) {
    header.push_back(std::format("{}_time(us)", stage));
    header.push_back(std::format("{}_ratio", stage));
  }
  header.insert(header.end(),
                {"bytes", "operations", "kernel", "tier", "tiling", "int8_peak_ratio"});
  std::string text = csv_line(header);

  const auto decimal = [](double value) { return std::format("{:.3f}", value); };
  for (const CallRecord& call : view.recording.calls) {
    const Operation& operation = call.operation;
    std::vector<std::string> row = {std::to_string(view.rank),
                                    operation.name,
                                    decimal(view.microseconds(call.begin)),
                                    decimal(call.seconds() * 1e6),
                                    std::to_string(call.threads),
                                    operation.shapes,
                                    operation.types,
                                    operation.output_type};
    for (const double seconds : call.times.stages) {
      row.push_back(decimal(seconds * 1e6 / call.threads));
      row.push_back(decimal(seconds / total(call.times)));
    }
    const double operations = operation.operations;
    row.insert(row.end(),
               {std::to_string(operation.bytes), std::format("{:.0f}", operations), kernel_of(call),
                tiers_of(call.times), operation.tiling,
                operations > 0 ? decimal(operations / call.seconds() / view.peak(call)) : ""});
    text += csv_line(row);
  }
  return text;
}

std::string text_summary(const ProfileView& view) {
  constexpr size_t kListed = 10;
  const Recording& recording = view.recording;
  std::map<std::tuple<std::array<std::string_view, 4>, int, Isa>, Group> by_kind;
  for (const CallRecord& call : recording.calls) {
    const Operation& operation = call.operation;
    Group& group =
        by_kind[{{operation.name, operation.shapes, operation.types, operation.output_type},
                 call.allowed_threads,
                 call.isa}];
    if (group.count++ == 0) group.first = &call;
    group.seconds += call.seconds();
    group.times.add(call.times);
  }
  std::vector<const Group*> groups;
  for (const auto& [kind, group] : by_kind) groups.push_back(&group);
  std::ranges::sort(groups, std::greater(), &Group::seconds);

  std::string text = measured_origin() + '\n';
  for (size_t i = 0; i < std::min(groups.size(), kListed); ++i) text += describe(*groups[i], view);
  if (groups.empty()) text += "no operator ran\n";
  if (groups.size() > kListed)
    text += std::format("and {} shorter kinds of call\n", groups.size() - kListed);
  if (recording.lost_spans)
    text += std::format("the trace shows the stages of only the first {} spans\n", kMaxTracedSpans);
  if (recording.lost_calls > 0) {
    text += std::format("{} calls after the first {} are left out\n", recording.lost_calls,
                        kMaxProfiledCalls);
  }
  return text + measured_origin();
}

std::string trace_text(const ProfileView& view) {
  const Recording& recording = view.recording;
  TraceFile trace(measured_origin());
  trace.name_process(view.rank, std::format("rank {}, {}", view.rank, measured_origin()));
  for (int lane = 0; lane < recording.lanes; ++lane) {
    trace.name_lane(view.rank, lane, std::format("thread {}", lane));
  }
  for (const CallRecord& call : recording.calls) {
    const Operation& operation = call.operation;
    trace.add(view.rank, call.lane, operation.name, view.microseconds(call.begin),
              view.microseconds(call.end),
              json_object({{"shapes", json_string(operation.shapes)},
                           {"types", json_string(operation.types)},
                           {"kernel", json_string(kernel_of(call))},
                           {"bytes", std::to_string(operation.bytes)}}));
  }
  for (const Span& span : recording.spans) {
    const std::string_view stage =
        span.stage == Stage::run ? "run" : kStageNames[static_cast<size_t>(span.stage)];
    trace.add(view.rank, span.worker,
              std::format("{}{}{}", stage, span.method.empty() ? "" : " ", span.method),
              view.microseconds(span.begin), view.microseconds(span.end));
  }
  return trace.finish();
}

}  // namespace nibblas
