// Predicts a matmul's time on an Ascend chip by simulating its pipes, buffers and L2. No figure
// here is a measurement. See docs/ascend-model.md.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nibblas/ascend_rules.h"

namespace nibblas::ascend {

/// Larger problems are refused.
inline constexpr int64_t kMaxTiles = int64_t{1} << 20;
inline constexpr int64_t kMaxStepsPerCore = int64_t{1} << 24;
inline constexpr int64_t kMaxGroups = 1024;

struct Kernel {
  Chip chip = kAscend950pr;
  Problem problem = {};
  CubeTiling tiling = {};
  /// If there are any, they cut M into groups that each have a B of their own. Tiles are then dealt
  /// round-robin, group after group.
  std::vector<int64_t> group_sizes = {};
};

/// As in msprof, the task's time follows the slowest core, and the others are means over the cores.
struct Prediction {
  double task_us = 0;
  double aicore_us = 0;
  double mac_us = 0;
  double scalar_us = 0;
  double mte1_us = 0;
  double mte2_us = 0;
  double fixpipe_us = 0;
  /// The product at the peak of all the chip's cubes.
  double peak_us = 0;
  /// The slowest core's pipe with the most work: "mac", "scalar", "mte1", "mte2" or "fixpipe".
  std::string_view bottleneck = {};
  int64_t busy_cores = 0;
  Buffers buffers = {};
  /// For one base tile, of the operand that needs more.
  int64_t data_transfers = 0;
  int64_t scale_transfers = 0;
  /// What all cores copy to L1, and the part that misses L2.
  double read_bytes = 0;
  double missed_bytes = 0;
};

/// Throws ValueError, naming the rule, unless the tiling is complete and legal.
Prediction predict(const Kernel& kernel);

/// Up to `count` legal ways to fill in what the tiling leaves open, fastest first. If there is
/// none, throws ValueError with the rule that the least demanding one breaks.
std::vector<CubeTiling> best_tilings(const Kernel& kernel, int count);

/// The kernel with the first of them. A complete tiling stays as it is.
Kernel propose(const Kernel& kernel);

struct Advice {
  std::string_view parameter;  ///< By Huawei's name, such as "mxTypePara".
  CubeTiling tiling;
  double task_us;
};

/// The change to one parameter that gains most, if any gains 0.5%.
std::optional<Advice> advise(const Kernel& kernel);

/// A field of a Kernel, under the name of its `nibblas model` flag.
struct Parameter {
  std::string_view name;
  std::string_view placeholder;  ///< Empty for a switch, which takes "1" or "0".
  std::string_view help;
};

std::vector<Parameter> parameters();
/// Throws ValueError for an unknown name or a malformed value.
void set_parameter(Kernel& kernel, std::string_view name, std::string_view value);

/// The flags of `nibblas model` that give this kernel, or those that differ from `other`'s.
std::string to_flags(const Kernel& kernel, const std::optional<Kernel>& other = {});
/// C++ that defines the problem and the tiling, and asserts that they are legal.
std::string to_constexpr(const Kernel& kernel);

/// A report with a column for each kernel.
std::string describe(std::span<const Kernel> kernels);
std::string to_json(const Kernel& kernel);

/// Writes op_summary.csv with a row for each kernel, its .meta.json, and trace.json, which shows
/// the pipes of each one's slowest core in Perfetto.
void write_profile(std::span<const Kernel> kernels, const std::filesystem::path& folder);

}  // namespace nibblas::ascend
