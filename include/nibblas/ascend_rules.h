// Which tilings an Ascend chip takes. The rules are numbered as in docs/ascend-model.md.
//
//   static_assert(ascend::is_legal(ascend::kAscend950pr, problem, tiling));
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "nibblas/ascend_tiling.h"

namespace nibblas::ascend {

inline constexpr int64_t kMaxSize = INT32_MAX;
/// No buffer could hold a base, step or depth this large.
inline constexpr int64_t kMaxParameter = 65536;

struct Violation {
  int rule = 0;  ///< 0 means none.
  /// {0} stands for the subject, and {1} to {3} for the numbers.
  std::string_view text = {};
  std::string_view subject = {};
  std::array<int64_t, 3> numbers = {};

  constexpr explicit operator bool() const { return rule != 0; }
};

/// For example "rule 4 (L0 capacity): ...".
std::string to_string(const Violation& violation);

namespace detail {

constexpr Violation check_ranges(const Chip& chip, const Problem& p, const CubeTiling& t) {
  if (chip.cube_cores == 0) return {1, "the matmul hardware of {0} is not published", chip.name};
  if (traits(p.input).cube_k(chip) == 0)
    return {1, "this chip's cube does not multiply {0}", traits(p.input).name};
  struct Bounded {
    std::string_view name;
    int64_t value;
    int64_t least = 1;
    int64_t most = kMaxParameter;
  };
  const int64_t least_single = t.single_m != 0 || t.single_n != 0 ? 1 : 0;
  const Bounded all[] = {
      {"M", p.m, 1, kMaxSize},
      {"N", p.n, 1, kMaxSize},
      {"K", p.k, 1, kMaxSize},
      {"the output's element size", p.out_bytes, 0, 4},
      {"the bias's element size", p.bias_bytes, 0, 4},
      {"usedCoreNum", t.cores == 0 ? 1 : t.cores, 1, chip.cube_cores},
      {"singleCoreM", t.single_m, least_single, kMaxSize},
      {"singleCoreN", t.single_n, least_single, kMaxSize},
      {"passes", t.passes},
      {"baseM", t.base_m},
      {"baseN", t.base_n},
      {"baseK", t.base_k},
      {"stepM", t.step_m},
      {"stepN", t.step_n},
      {"stepKa", t.step_ka},
      {"stepKb", t.step_kb},
      {"depthA1", t.depth_a1},
      {"depthB1", t.depth_b1},
      {"L1 k", t.l1_k, t.l1_k == 0 ? 0 : t.base_k},
      {"dbL0A", t.db_l0a, 1, 2},
      {"dbL0B", t.db_l0b, 1, 2},
      {"dbL0C", t.db_l0c, 1, 2},
      {"iterateOrder", t.iterate_order, 0, 1},
      {"the swizzle's width", t.swizzle.width, 0},
      {"the swizzle's direction", t.swizzle.direction, 0, 1},
  };
  for (const Bounded& x : all) {
    if (x.value < x.least || x.value > x.most)
      return {1, "{0} is {1}, and must be {2} to {3}", x.name, {x.value, x.least, x.most}};
  }
  return {};
}

constexpr Violation check_shares(const Chip& chip, const Problem& p, const CubeTiling& t) {
  if (t.single_m > p.m) return {2, "singleCoreM {1} exceeds M {2}", "", {t.single_m, p.m}};
  if (t.single_n > p.n) return {2, "singleCoreN {1} exceeds N {2}", "", {t.single_n, p.n}};
  if (t.single_k != 0 && t.single_k != p.k)
    return {2, "singleCoreK {1} must equal K {2}", "", {t.single_k, p.k}};
  if (t.single_m == 0) {
    if (t.passes == 1) return {};
    return {2, "{1} passes need singleCoreM and singleCoreN", "", {t.passes}};
  }
  if (t.swizzle.width != 0 || t.split_tail)
    return {2, "a swizzle or a split tail is for round-robin tiles, not single-core blocks"};
  const int64_t blocks = pieces(p.m, t.single_m) * pieces(p.n, t.single_n);
  const int64_t cores = t.cores == 0 ? chip.cube_cores : t.cores;
  if (blocks <= cores * t.passes) return {};
  return {1,
          "{1} single-core blocks exceed usedCoreNum {2} x passes {3}",
          "",
          {blocks, cores, t.passes}};
}

constexpr Violation check_base(const Chip& chip, const Problem& p, const CubeTiling& t) {
  constexpr std::string_view kUnaligned = "{0} {1} is not a multiple of {2}";
  const InputTraits& type = traits(p.input);
  const int64_t k_unit = type.is_mx ? 64 : !p.trans_a && p.trans_b ? type.fractal() : 16;
  if (t.base_m % 16 != 0) return {3, kUnaligned, "baseM", {t.base_m, 16}};
  if (t.base_n % 16 != 0) return {3, kUnaligned, "baseN", {t.base_n, 16}};
  if (t.base_k % k_unit != 0) return {3, kUnaligned, "baseK", {t.base_k, k_unit}};
  if (t.l1_k % k_unit != 0) return {3, kUnaligned, "L1 k", {t.l1_k, k_unit}};

  // With steps of 1 the products cannot overflow, whatever the base.
  const Buffers used = buffers(p, {.base_m = t.base_m,
                                   .base_n = t.base_n,
                                   .base_k = t.base_k,
                                   .step_ka = 1,
                                   .step_kb = 1,
                                   .db_l0a = t.db_l0a,
                                   .db_l0b = t.db_l0b,
                                   .db_l0c = t.db_l0c});
  const CubeCore& core = chip.core;
  if (used.l0a > core.l0a_bytes) {
    return {4,
            "baseM x baseK with dbL0A {3} takes {1} bytes, and L0A has {2}",
            "",
            {used.l0a, core.l0a_bytes, t.db_l0a}};
  }
  if (used.l0b > core.l0b_bytes) {
    return {4,
            "baseN x baseK with dbL0B {3} takes {1} bytes, and L0B has {2}",
            "",
            {used.l0b, core.l0b_bytes, t.db_l0b}};
  }
  if (used.l0c > core.l0c_bytes) {
    return {4,
            "baseM x baseN with dbL0C {3} takes {1} bytes, and L0C has {2}",
            "",
            {used.l0c, core.l0c_bytes, t.db_l0c}};
  }
  if (used.bias <= core.bias_table_bytes) return {};
  return {5,
          "the bias of baseN {3} takes {1} bytes, and the bias table has {2}",
          "",
          {used.bias, core.bias_table_bytes, t.base_n}};
}

constexpr Violation check_chunks(const Problem& p, const CubeTiling& t, const Side& side) {
  const bool is_a = side.name == "A";
  const int64_t chunk = side.step * side.step_k;
  if (side.depth != chunk && side.depth != 2 * chunk) {
    return {6,
            is_a ? "depthA1 {1} must be stepM {2} x stepKa {3}, or twice that"
                 : "depthB1 {1} must be stepN {2} x stepKb {3}, or twice that",
            "",
            {side.depth, side.step, side.step_k}};
  }
  if (t.copy_template != Template::mdl || side.step == 1 || side.chunk_k >= p.k) return {};
  return {8,
          is_a ? "stepM {1} must be 1, since K has {2} base blocks and stepKa is {3}"
               : "stepN {1} must be 1, since K has {2} base blocks and stepKb is {3}",
          "",
          {side.step, pieces(p.k, t.base_k), side.step_k}};
}

constexpr Violation check_scales(const Problem& p, const CubeTiling& t, const Side& side) {
  const bool is_a = side.name == "A";
  const std::string_view along_k = is_a ? "scaleFactorKa" : "scaleFactorKb";
  const std::string_view across = is_a ? "scaleFactorM" : "scaleFactorN";
  const int64_t factor_k = side.scale_factor_k;
  const int64_t factor = side.scale_factor_rows;
  constexpr std::string_view kRange = "{0} is {1}, and must be 1 to 127";
  if (factor_k < 1 || factor_k > 127) return {10, kRange, along_k, {factor_k}};
  if (factor < 1 || factor > 127) return {10, kRange, across, {factor}};
  if (factor_k * factor > 1 && (!traits(p.input).is_mx || t.copy_template != Template::mdl)) {
    return {10,
            "{0} is {1}, but scale factors act only on MX types under MDL",
            factor_k > 1 ? along_k : across,
            {factor_k > 1 ? factor_k : factor}};
  }
  constexpr std::string_view kTooLong =
      "{0} {1} makes a scale chunk of {2}, and the tensor has {3}";
  const int64_t rows = side.base * side.step;
  if (factor_k > pieces(p.k, side.chunk_k))
    return {10, kTooLong, along_k, {factor_k, factor_k * side.chunk_k, p.k}};
  if (factor > pieces(side.rows, rows))
    return {10, kTooLong, across, {factor, factor * rows, side.rows}};
  if (factor == 1 || factor_k * side.chunk_k >= p.k) return {};
  return {10,
          "{0} {1} needs a scale chunk that spans K {2}, and it spans {3}",
          across,
          {factor, p.k, factor_k * side.chunk_k}};
}

constexpr Violation check_storage(const Chip& chip, const Problem& p, const CubeTiling& t,
                                  const Side& side) {
  const InputTraits& type = traits(p.input);
  const int64_t row = side.k_is_contiguous ? p.k : side.rows;
  if (type.is_mx && side.stored_bits == 4 && row % 2 != 0)
    return {11, "the contiguous axis of {0} has odd length {1}", side.name, {row}};
  if (type.is_mx && side.is_on_chip && pieces(p.k, 32) % 2 != 0) {
    return {11,
            "{0} is on chip, so K {1} needs an even number of scale blocks, not {2}",
            side.name,
            {p.k, pieces(p.k, 32)}};
  }
  if (side.is_nz && (side.rows % 16 != 0 || side.single % 16 != 0)) {
    return {12,
            "{0} is NZ, so its size {1} and one core's share {2} must be multiples of 16",
            side.name,
            {side.rows, side.single == 0 ? side.base : side.single}};
  }
  if (side.is_nz && p.k % type.fractal() != 0)
    return {12, "{0} is NZ, so K {1} must be a multiple of {2}", side.name, {p.k, type.fractal()}};
  if (chip.generation == Generation::ascend910b && !side.is_nz && row > 65535 &&
      !t.intrinsics_check) {
    return {
        13, "a row of {0} has {1} elements, and over 65535 need intrinsicsCheck", side.name, {row}};
  }
  return {};
}

}  // namespace detail

/// A rule that the tiling breaks, if there is one.
constexpr Violation check(const Chip& chip, const Problem& p, const CubeTiling& t) {
  if (const Violation broken = detail::check_ranges(chip, p, t)) return broken;
  if (const Violation broken = detail::check_shares(chip, p, t)) return broken;
  if (const Violation broken = detail::check_base(chip, p, t)) return broken;
  const Side a = side_a(p, t);
  const Side b = side_b(p, t);
  for (const Side& side : {a, b}) {
    if (const Violation broken = detail::check_chunks(p, t, side)) return broken;
    if (const Violation broken = detail::check_scales(p, t, side)) return broken;
    if (const Violation broken = detail::check_storage(chip, p, t, side)) return broken;
  }
  if (const int64_t l1 = buffers(p, t).l1; l1 > chip.core.l1_bytes) {
    return {7,
            "depthA1 and depthB1, with scales and bias, take {1} bytes, and L1 has {2}",
            "",
            {l1, chip.core.l1_bytes}};
  }
  const int64_t a_chunks = detail::pieces(p.k, a.chunk_k);
  const int64_t b_chunks = detail::pieces(p.k, b.chunk_k);
  if (t.copy_template == Template::mdl &&
      std::max(a_chunks, b_chunks) % std::min(a_chunks, b_chunks) != 0) {
    return {9,
            "stepKa and stepKb cut K into {1} and {2} chunks, and one must divide the other",
            "",
            {a_chunks, b_chunks}};
  }
  return {};
}

constexpr bool is_legal(const Chip& chip, const Problem& problem, const CubeTiling& tiling) {
  return !check(chip, problem, tiling);
}

}  // namespace nibblas::ascend
