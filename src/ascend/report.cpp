// Predictions as text, JSON, msprof's CSV and a trace. Each says that it is a prediction.

#include <algorithm>

#include "ascend/pipeline.h"
#include "core/check.h"
#include "io/json.h"
#include "io/reports.h"

namespace nibblas::ascend {
namespace {

struct PipeTime {
  std::string_view name;
  double Prediction::* time;
};

// In the order of msprof's columns.
constexpr PipeTime kPipeTimes[] = {{"mac", &Prediction::mac_us},
                                   {"scalar", &Prediction::scalar_us},
                                   {"mte1", &Prediction::mte1_us},
                                   {"mte2", &Prediction::mte2_us},
                                   {"fixpipe", &Prediction::fixpipe_us}};

std::string origin(std::span<const Kernel> kernels) {
  if (kernels.empty()) fail("there is no kernel to report on");
  std::string text = std::format("predicted for {}", kernels[0].chip.name);
  for (const Kernel& kernel : kernels) {
    if (kernel.chip.name != kernels[0].chip.name) text += std::format(" and {}", kernel.chip.name);
  }
  return text;
}

std::string kib(int64_t bytes) {
  return std::format("{:g} KiB", static_cast<double>(bytes) / 1024);
}

using Column = std::vector<std::pair<std::string, std::string>>;

Column tabulate(const Kernel& kernel, const Prediction& p) {
  const auto used = [](int64_t bytes, int64_t size) {
    return std::format("{} of {}", kib(bytes), size >> 10);
  };
  const CubeCore& core = kernel.chip.core;
  Column column = {
      {"task duration", std::format("{:.3f} us", p.task_us)},
      {"at peak", std::format("{:.1f} us ({:.1f}%)", p.peak_us, 100 * p.peak_us / p.task_us)},
      {"aicore time", std::format("{:.3f} us", p.aicore_us)}};
  for (const auto& [name, time] : kPipeTimes) {
    column.emplace_back(std::format("  {}", name),
                        std::format("{:.3f} us ({:.1f}%)", p.*time, 100 * p.*time / p.aicore_us));
  }
  const Column rest = {
      {"busy cores", std::format("{} of {}", p.busy_cores, kernel.chip.cube_cores)},
      {"L1", used(p.buffers.l1, core.l1_bytes)},
      {"L0A", used(p.buffers.l0a, core.l0a_bytes)},
      {"L0B", used(p.buffers.l0b, core.l0b_bytes)},
      {"L0C", used(p.buffers.l0c, core.l0c_bytes)},
      {"per transfer", kib(p.buffers.transfer)},
      {"data transfers a tile", std::to_string(p.data_transfers)},
      {"scale transfers a tile", std::to_string(p.scale_transfers)},
      {"read through L2", std::format("{:.1f} MB", p.read_bytes / 1e6)},
      {"read from memory", std::format("{:.1f} MB", p.missed_bytes / 1e6)},
      {"bottleneck", std::string(p.bottleneck)}};
  column.insert(column.end(), rest.begin(), rest.end());
  return column;
}

std::string describe_advice(const Kernel& kernel, const Prediction& prediction,
                            const std::optional<Advice>& advice) {
  if (!advice) return "no change to one parameter gains 0.5%";
  return std::format(
      "change {} ({}) for {:.3f} us, {:.1f}% less", advice->parameter,
      to_flags({kernel.chip, kernel.problem, advice->tiling, kernel.group_sizes}, kernel),
      advice->task_us, 100 * (1 - advice->task_us / prediction.task_us));
}

std::string op_summary(std::span<const Kernel> kernels) {
  std::vector<std::string> header = {"Op Name",           "OP Type",         "Task Type",
                                     "Task Duration(us)", "Block Num",       "Input Shapes",
                                     "Input Data Types",  "aicore_time(us)", "aic_total_cycles"};
  for (const PipeTime& pipe : kPipeTimes) {
    header.push_back(std::format("aic_{}_time(us)", pipe.name));
    header.push_back(std::format("aic_{}_ratio", pipe.name));
  }
  std::string text = csv_line(header);
  for (const Kernel& kernel : kernels) {
    const Prediction p = predict(kernel);
    const Problem& problem = kernel.problem;
    const double cycles = p.aicore_us * kernel.chip.megahertz * static_cast<double>(p.busy_cores);
    const size_t groups = kernel.group_sizes.size();
    const auto [a, b] = stored_types(problem.input);
    std::vector<std::string> row = {
        std::format("predicted_{}_matmul", kernel.chip.name),
        groups > 0 ? "GroupedMatmul" : "MatMul",
        "AI_CORE",
        std::format("{:.3f}", p.task_us),
        std::to_string(p.busy_cores),
        std::format("{0},{2};{3}{2},{1}", problem.m, problem.n, problem.k,
                    groups > 0 ? std::format("{},", groups) : ""),
        std::format("{};{}", traits(a).name, traits(b).name),
        std::format("{:.3f}", p.aicore_us),
        std::format("{:.0f}", cycles)};
    for (const PipeTime& pipe : kPipeTimes) {
      row.push_back(std::format("{:.3f}", p.*pipe.time));
      row.push_back(std::format("{:.3f}", p.*pipe.time / p.aicore_us));
    }
    text += csv_line(row);
  }
  return text;
}

}  // namespace

std::string describe(std::span<const Kernel> kernels) {
  std::string head = origin(kernels) + '\n';
  std::string tail;
  std::vector<Column> columns;
  double first_us = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Prediction prediction = predict(kernels[i]);
    const std::string label = kernels.size() > 1 ? std::format("{}: ", i + 1) : "";
    head += label + to_flags(kernels[i], i > 0 ? std::optional(kernels[0]) : std::nullopt) + '\n';
    columns.push_back(tabulate(kernels[i], prediction));
    if (i == 0) {
      first_us = prediction.task_us;
    } else {
      const double change = 100 * (prediction.task_us / first_us - 1);
      tail += std::format("{}takes {:.1f}% {} time than 1\n", label, std::abs(change),
                          change > 0 ? "more" : "less");
    }
    tail += std::format("{}limited by {}; {}\n", label, prediction.bottleneck,
                        describe_advice(kernels[i], prediction, advise(kernels[i])));
  }
  for (size_t row = 0; row < columns[0].size(); ++row) {
    head += std::format("\n{:<23}", columns[0][row].first);
    for (const Column& column : columns) head += std::format(" {:>24}", column[row].second);
  }
  return std::format("{}\n\n{}{}", head, tail, origin(kernels));
}

std::string to_json(const Kernel& kernel) {
  const Prediction p = predict(kernel);
  const std::optional<Advice> advice = advise(kernel);
  const auto number = [](auto value) { return std::format("{}", value); };
  std::map<std::string, std::string> members = {
      {"origin", json_string(origin({&kernel, 1}))},
      {"flags", json_string(to_flags(kernel))},
      {"source", json_string(to_constexpr(kernel))},
      {"task_us", number(p.task_us)},
      {"aicore_us", number(p.aicore_us)},
      {"peak_us", number(p.peak_us)},
      {"bottleneck", json_string(p.bottleneck)},
      {"parameter_to_change", advice ? json_string(advice->parameter) : "null"},
      {"advice", json_string(describe_advice(kernel, p, advice))},
      {"busy_cores", number(p.busy_cores)},
      {"l1_bytes", number(p.buffers.l1)},
      {"l0a_bytes", number(p.buffers.l0a)},
      {"l0b_bytes", number(p.buffers.l0b)},
      {"l0c_bytes", number(p.buffers.l0c)},
      {"transfer_bytes", number(p.buffers.transfer)},
      {"data_transfers", number(p.data_transfers)},
      {"scale_transfers", number(p.scale_transfers)},
      {"read_bytes", std::format("{:.0f}", p.read_bytes)},
      {"missed_bytes", std::format("{:.0f}", p.missed_bytes)}};
  for (const auto& [name, time] : kPipeTimes) members[std::format("{}_us", name)] = number(p.*time);
  return json_object(members);
}

void write_profile(std::span<const Kernel> kernels, const std::filesystem::path& folder) {
  make_folder(folder);
  TraceFile trace(origin(kernels));
  for (int i = 0; i < std::ssize(kernels); ++i) {
    const Kernel& kernel = kernels[i];
    trace.name_process(i, std::format("{}: {}", origin({&kernel, 1}), to_flags(kernel)));
    for (int pipe = 0; pipe < std::ssize(kPipeNames); ++pipe)
      trace.name_lane(i, pipe, kPipeNames[pipe]);
    for (const Event& event : trace_slowest_core(kernel)) {
      trace.add(i, event.pipe, event.name, event.begin / kernel.chip.megahertz,
                event.end / kernel.chip.megahertz);
    }
  }
  write_csv(folder / "op_summary.csv", op_summary(kernels), origin(kernels));
  write_text(folder / "trace.json", trace.finish());
}

}  // namespace nibblas::ascend
