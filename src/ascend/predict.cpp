#include <algorithm>
#include <map>

#include "ascend/pipeline.h"
#include "core/check.h"

namespace nibblas::ascend {
namespace {

Schedule checked_schedule(const Kernel& kernel) {
  if (const Violation broken = check(kernel.chip, kernel.problem, kernel.tiling))
    fail("{}", to_string(broken));
  check_groups(kernel);
  if (!can_simulate(kernel)) {
    fail("the model takes at most {} base tiles, and {} steps on one core", kMaxTiles,
         kMaxStepsPerCore);
  }
  return make_schedule(kernel);
}

struct Simulation {
  explicit Simulation(const Kernel& kernel)
      : schedule(checked_schedule(kernel)),
        a(kernel, side_a(kernel.problem, kernel.tiling)),
        b(kernel, side_b(kernel.problem, kernel.tiling)),
        waves(trace_traffic(kernel, schedule, a, b)) {
    // Cores with equal totals differ only in the order of their tiles, so one stands for all.
    std::map<std::array<int64_t, 4>, CoreTime> by_work;
    for (const std::vector<Tile>& tiles : schedule) {
      std::array<int64_t, 4> work = {std::ssize(tiles)};
      for (const Tile& tile : tiles) {
        work[1] += tile.copies_a ? tile.rows : 0;
        work[2] += tile.copies_b ? tile.columns : 0;
        work[3] += tile.rows * tile.columns;
      }
      const auto [entry, is_new] = by_work.try_emplace(work);
      if (is_new) entry->second = simulate_core(kernel, a, b, tiles, waves);
      cores.push_back(entry->second);
    }
    slowest = std::ranges::max_element(cores, {}, &CoreTime::total) - cores.begin();
  }

  Schedule schedule;
  Feed a;
  Feed b;
  std::vector<Wave> waves;
  std::vector<CoreTime> cores;
  size_t slowest;
};

std::string_view bottleneck(const CoreTime& core, const CubeTiling& tiling) {
  auto load = core.load;
  if (tiling.db_l0c == 1 && !tiling.unit_flag.value_or(false)) {
    // The cube and fixpipe then take turns, so the busier one stands for both.
    load[load[kMac] >= load[kFixpipe] ? kMac : kFixpipe] = load[kMac] + load[kFixpipe];
  }
  return kPipeNames[std::ranges::max_element(load) - load.begin()];
}

}  // namespace

std::string to_string(const Violation& violation) {
  constexpr std::string_view kRules[] = {
      "ranges",      "single-core block", "base alignment", "L0 capacity", "bias table",
      "L1 depth",    "L1 capacity",       "MDL steps",      "MDL chunks",  "mxTypePara",
      "MX operands", "NZ operands",       "row length"};
  if (!violation) return "legal";
  const auto [first, second, third] = violation.numbers;
  return std::format(
      "rule {} ({}): {}", violation.rule, kRules[violation.rule - 1],
      std::vformat(violation.text, std::make_format_args(violation.subject, first, second, third)));
}

Prediction predict(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  const Simulation run(kernel);
  const CoreTime& slowest = run.cores[run.slowest];
  const double macs = static_cast<double>(p.m * p.n) * static_cast<double>(p.k);
  const InputTraits& type = traits(p.input);
  Prediction result{
      .task_us = slowest.total / chip.megahertz + chip.constants.launch_us,
      .peak_us = macs / (256 * type.cube_k(chip) * chip.cube_cores * chip.megahertz),
      .bottleneck = bottleneck(slowest, t),
      .busy_cores = std::ssize(run.cores),
      .buffers = buffers(p, t),
      .data_transfers = ceil_div(p.k, std::min(run.a.copy_length(), run.b.copy_length())),
      .scale_transfers =
          type.is_mx ? ceil_div(p.k, std::min(run.a.scale_length(), run.b.scale_length())) : 0};

  const double to_mean_us = 1 / (chip.megahertz * static_cast<double>(result.busy_cores));
  for (const CoreTime& core : run.cores) {
    result.aicore_us += core.total * to_mean_us;
    result.mac_us += core.busy[kMac] * to_mean_us;
    result.scalar_us += core.busy[kScalar] * to_mean_us;
    result.mte1_us += core.busy[kMte1] * to_mean_us;
    result.mte2_us += core.busy[kMte2] * to_mean_us;
    result.fixpipe_us += core.busy[kFixpipe] * to_mean_us;
  }
  for (const Wave& wave : run.waves) {
    result.read_bytes += wave.read_bytes;
    result.missed_bytes += wave.missed_bytes;
  }
  return result;
}

std::vector<Event> trace_slowest_core(const Kernel& kernel) {
  const Simulation run(kernel);
  std::vector<Event> events;
  simulate_core(kernel, run.a, run.b, run.schedule[run.slowest], run.waves, &events);
  return events;
}

}  // namespace nibblas::ascend
