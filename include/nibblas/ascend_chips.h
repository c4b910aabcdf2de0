// Huawei's Ascend chips as data. docs/ascend-model.md says where each figure comes from.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace nibblas::ascend {

enum class Generation : uint8_t { ascend910b, ascend950, ascend960 };

/// The published sizes and rates of one cube core. Rates are in bytes a cycle.
struct CubeCore {
  int64_t l1_bytes = 512 << 10;
  int64_t l0a_bytes = 64 << 10;
  int64_t l0b_bytes = 64 << 10;
  int64_t l0c_bytes = 0;
  int64_t bias_table_bytes = 0;
  /// Rows in global memory should start and end on multiples of this.
  int64_t line_bytes = 0;
  double l2_rate = 0;
  double l0a_rate = 256;
  double l0b_rate = 0;
  /// For 4-bit codes that must be transposed on the way.
  double transposing_rate = 128;
  double scale_rate = 32;
};

/// What Huawei does not publish. tools/fit_ascend_model.py recovers it from measurements.
struct Constants {
  double launch_us = 0;               ///< Task Duration less the slowest core's time.
  double startup_us = 0;              ///< Before a core's first copy.
  double sync_cycles = 0;             ///< For one pipe to signal another.
  double mac_step_cycles = 0;         ///< Added to each cube instruction.
  double mac_fill_cycles = 0;         ///< Added when the cube has stood idle.
  double mte1_step_cycles = 0;        ///< Added to each step's loads of L0.
  double l1_conflict = 0;             ///< How much longer they take while MTE2 writes L1.
  double copy_fill_cycles = 0;        ///< Added when MTE2 has stood idle.
  double copy_cycles = 0;             ///< For each MTE2 instruction,
  double row_cycles = 0;              ///< each contiguous row that it reads,
  double copy_rate = 0;               ///< its bytes,
  double miss_rate = 0;               ///< and again those that miss L2.
  double memory_efficiency = 0;       ///< The share of the memory's bandwidth that can be had.
  double lockstep_rate = 0;           ///< For all cores together, when they read the same lines.
  double overlap_power = 0;           ///< The p of the p-norm that joins the limits on a copy.
  double fixpipe_rate = 0;            ///< Of output, to global memory.
  double scalar_norm_cycles = 0;      ///< For each step under the Norm template,
  double scalar_dynamic_cycles = 0;   ///< under MDL with a run-time tiling,
  double scalar_constant_cycles = 0;  ///< with a compile-time one,
  double scalar_direct_cycles = 0;    ///< and without the Matmul API.
};

struct Chip {
  std::string_view name;
  std::string_view alias;
  Generation generation;
  int vector_cores;
  /// One vector core's scratchpad, the unified buffer.
  int64_t ub_bytes;
  /// 0 where the matmul hardware is not published.
  int cube_cores = 0;
  double megahertz = 0;
  int64_t l2_bytes = 0;
  double memory_gb_per_s = 0;
  CubeCore core = {};
  Constants constants = {};
};

namespace detail {

inline constexpr Constants kConstants910b = {
    .launch_us = 0.5,
    .startup_us = 6.23,
    .sync_cycles = 7,
    .mac_step_cycles = 9.1,
    .mac_fill_cycles = 52.1,
    .mte1_step_cycles = 46.4,
    .l1_conflict = 0.193,
    .copy_fill_cycles = 25,
    .copy_cycles = 19.4,
    .row_cycles = 2.5,
    .copy_rate = 126,
    .miss_rate = 105,
    .memory_efficiency = 1,
    .lockstep_rate = 335,
    .overlap_power = 12.3,
    .fixpipe_rate = 65,
    .scalar_norm_cycles = 449,
    .scalar_dynamic_cycles = 297,
    .scalar_constant_cycles = 169,
    .scalar_direct_cycles = 57.8,
};

inline constexpr Constants kConstants950 = {
    .launch_us = 0.8,
    .startup_us = 3.12,
    .sync_cycles = 8,
    .mac_step_cycles = 5.3,
    .mac_fill_cycles = 86.9,
    .mte1_step_cycles = 25.1,
    .l1_conflict = 0.22,
    .copy_fill_cycles = 140,
    .copy_cycles = 234,
    .row_cycles = 1.2,
    .copy_rate = 645,
    .miss_rate = 1190,
    .memory_efficiency = 1,
    .lockstep_rate = 352,
    .overlap_power = 2.59,
    .fixpipe_rate = 76,
    .scalar_norm_cycles = 459,
    .scalar_dynamic_cycles = 270,
    .scalar_constant_cycles = 184,
    .scalar_direct_cycles = 50,
};

/// What all the variants of a generation share.
struct Family {
  Generation generation;
  int64_t ub_bytes;
  CubeCore core;
  Constants constants;

  constexpr Chip operator()(std::string_view name, std::string_view alias, int cores,
                            double megahertz, int64_t l2_mib, double memory_gb_per_s) const {
    return {name,      alias,        generation,      2 * cores, ub_bytes, cores,
            megahertz, l2_mib << 20, memory_gb_per_s, core,      constants};
  }
};

inline constexpr Family k910b{Generation::ascend910b,
                              192 << 10,
                              {.l0c_bytes = 128 << 10,
                               .bias_table_bytes = 1 << 10,
                               .line_bytes = 512,
                               .l2_rate = 110,
                               .l0b_rate = 128},
                              kConstants910b};
inline constexpr Family k950{Generation::ascend950,
                             248 << 10,
                             {.l0c_bytes = 256 << 10,
                              .bias_table_bytes = 4 << 10,
                              .line_bytes = 128,
                              .l2_rate = 100,
                              .l0b_rate = 256},
                             kConstants950};

}  // namespace detail

inline constexpr Chip kAscend910b1 =
    detail::k910b("ascend910b1", "ascend910b", 24, 1850, 192, 1800);
inline constexpr Chip kAscend950pr = detail::k950("ascend950pr", "ascend950", 32, 1650, 128, 1638);
inline constexpr Chip kAscend950dt = detail::k950("ascend950dt", "", 32, 1650, 128, 4000);

inline constexpr Chip kChips[] = {
    kAscend910b1,
    detail::k910b("ascend910b2", "", 24, 1800, 192, 1800),
    detail::k910b("ascend910b3", "", 20, 1800, 192, 1800),
    detail::k910b("ascend910b4", "", 20, 1500, 96, 900),
    kAscend950pr,
    detail::k950("ascend950pr_9579", "", 28, 1650, 128, 1638),
    detail::k950("ascend950pr_957b", "", 28, 1650, 112, 1427),
    detail::k950("ascend950pr_9589", "", 32, 1650, 128, 1638),
    detail::k950("ascend950pr_9599", "", 36, 1800, 128, 1638),
    kAscend950dt,
    detail::k950("ascend950dt_9571", "", 28, 1650, 128, 4000),
    detail::k950("ascend950dt_9581", "", 32, 1650, 128, 4000),
    detail::k950("ascend950dt_9591", "", 36, 1800, 128, 4000),
    // The 960's figures are not published. These are the ones that CANN's tiling tests give it.
    {"ascend960pr", "ascend960", Generation::ascend960, 64, 248 << 10},
    {"ascend960dt", "", Generation::ascend960, 64, 248 << 10},
};

std::span<const Chip> chips();

/// Throws ValueError, with the choices, for an unknown name.
const Chip& find_chip(std::string_view name);

/// A chip by its exact name, at compile time too.
constexpr const Chip& chip_named(std::string_view name) {
  for (const Chip& chip : kChips) {
    if (chip.name == name) return chip;
  }
  return find_chip(name);
}

}  // namespace nibblas::ascend
