// A matmul and its tiling on an Ascend chip, in the terms of Ascend C's TCubeTiling. All of it is
// literal, so that ascend_rules.h can check a tiling at compile time.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "nibblas/ascend_chips.h"
#include "nibblas/tiling.h"

namespace nibblas::ascend {

/// The type of both operands, but for the last.
enum class Input : uint8_t {
  mxfp4,
  mxfp4_e1m2,
  mxfp8,
  mxfp8_e5m2,
  fp8,
  hif8,
  int4,
  int8,
  fp16,
  bf16,
  hf32,
  fp32,
  /// A is mxfp8 and B mxfp4, which vector cores widen to 8 bits on its way to L1.
  mxfp8_mxfp4,
};

struct InputTraits {
  std::string_view name;
  std::string_view alias;
  int bits;  ///< In L1 and L0.
  bool is_mx;
  /// A cube multiplies 16 x 16 x cube_k a cycle. 0 where it lacks the type.
  int cube_k_910b;
  int cube_k_950;

  /// C0, the elements in 32 bytes.
  constexpr int64_t fractal() const { return 256 / bits; }
  constexpr int cube_k(const Chip& chip) const {
    return chip.generation == Generation::ascend910b ? cube_k_910b : cube_k_950;
  }
};

inline constexpr InputTraits kInputs[] = {
    {"mxfp4", "mxfp4_e2m1", 4, true, 0, 64},
    {"mxfp4_e1m2", "", 4, true, 0, 64},
    {"mxfp8", "mxfp8_e4m3", 8, true, 0, 32},
    {"mxfp8_e5m2", "", 8, true, 0, 32},
    {"fp8", "", 8, false, 0, 32},
    {"hif8", "", 8, false, 0, 32},
    {"int4", "", 4, false, 64, 0},
    {"int8", "", 8, false, 32, 32},
    {"fp16", "float16", 16, false, 16, 16},
    {"bf16", "bfloat16", 16, false, 16, 16},
    {"hf32", "", 32, false, 8, 8},
    {"fp32", "float32", 32, false, 4, 1},
    {"mxfp8_mxfp4", "a8w4", 8, true, 0, 32},
};

constexpr const InputTraits& traits(Input input) { return kInputs[static_cast<size_t>(input)]; }
Input parse_input(std::string_view text);

/// The types of A and B in global memory.
constexpr std::array<Input, 2> stored_types(Input input) {
  return input == Input::mxfp8_mxfp4 ? std::array{Input::mxfp8, Input::mxfp4}
                                     : std::array{input, input};
}

/// C [M, N] = A [M, K] x B [K, N].
struct Problem {
  Input input = Input::mxfp4;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool trans_a = false;  ///< A is stored [K, M].
  bool trans_b = false;  ///< B is stored [N, K].
  bool nz_a = false;     ///< A is stored in fractals.
  bool nz_b = false;
  bool a_on_chip = false;  ///< A does not come from global memory.
  bool b_on_chip = false;
  int out_bytes = 0;   ///< Of one element. 0 means 4 for 32-bit inputs, and else 2.
  int bias_bytes = 0;  ///< Of one element. 0 means no bias.
};

/// MDL copies a whole chunk to L1 in one instruction, Norm one base block.
enum class Template : uint8_t { mdl, norm };

/// How the kernel is written, which decides the scalar unit's work.
enum class Style : uint8_t {
  constant,  ///< The Matmul API with a compile-time tiling.
  dynamic,   ///< The Matmul API with a run-time tiling.
  direct,    ///< CATLASS, or by hand.
};

/// The base, steps and depths have no default: propose() fills in those that are 0.
struct CubeTiling {
  int64_t cores = 0;  ///< usedCoreNum. 0 means all.
  /// One core's block. With 0, base tiles are dealt round-robin.
  int64_t single_m = 0;
  int64_t single_n = 0;
  int64_t single_k = 0;  ///< 0 means K.
  int64_t passes = 1;    ///< The blocks that each core takes in turn.
  int64_t base_m = 0;
  int64_t base_n = 0;
  int64_t base_k = 0;
  int64_t step_m = 1;
  int64_t step_n = 1;
  int64_t step_ka = 0;
  int64_t step_kb = 0;
  int64_t depth_a1 = 0;
  int64_t depth_b1 = 0;
  /// CATLASS's L1 k, which replaces base_k x step_ka and base_k x step_kb unless it is 0.
  int64_t l1_k = 0;
  int64_t db_l0a = 2;
  int64_t db_l0b = 2;
  int64_t db_l0c = 1;
  int64_t iterate_order = 0;
  /// From the low byte: scaleFactorKa, Kb, M and N. 0 means 0x01010101.
  uint32_t mx_type_para = 0;
  Template copy_template = Template::mdl;
  /// Unset means off, unless propose() chooses the base.
  std::optional<bool> unit_flag = {};
  bool intrinsics_check = false;
  /// The order of round-robin tiles. Width 0 means CATLASS's choice: 3x0 if M > N, and else 3x1.
  Swizzle swizzle = {.width = 0, .direction = 0};
  /// Cuts the tiles of a part-filled last round so that idle cores share them.
  bool split_tail = false;
  Style style = Style::constant;

  friend bool operator==(const CubeTiling&, const CubeTiling&) = default;
};

/// One operand's half of a problem and its tiling. Its "rows" run along M for A and N for B.
struct Side {
  std::string_view name;
  int64_t rows;
  int64_t single;
  int64_t base;
  int64_t step;
  int64_t step_k;
  int64_t depth;
  int64_t chunk_k;  ///< The length of one chunk in L1.
  int64_t db_l0;
  int64_t scale_factor_k;
  int64_t scale_factor_rows;
  bool k_is_contiguous;
  bool is_nz;
  bool is_on_chip;
  int stored_bits;  ///< Of an element in global memory.

  /// 2 if L1 is double-buffered.
  constexpr int64_t stages() const { return depth / (step * step_k); }
};

namespace detail {

constexpr int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

constexpr int64_t scale_factor(const CubeTiling& t, int byte) {
  return t.mx_type_para == 0 ? 1 : t.mx_type_para >> 8 * byte & 0xFF;
}

constexpr Side side_of(const Problem& p, const CubeTiling& t, bool is_a) {
  const int index = is_a ? 0 : 1;
  const int64_t step_k = is_a ? t.step_ka : t.step_kb;
  return {.name = is_a ? "A" : "B",
          .rows = is_a ? p.m : p.n,
          .single = is_a ? t.single_m : t.single_n,
          .base = is_a ? t.base_m : t.base_n,
          .step = is_a ? t.step_m : t.step_n,
          .step_k = step_k,
          .depth = is_a ? t.depth_a1 : t.depth_b1,
          .chunk_k = t.l1_k > 0 ? t.l1_k : t.base_k * step_k,
          .db_l0 = is_a ? t.db_l0a : t.db_l0b,
          .scale_factor_k = scale_factor(t, index),
          .scale_factor_rows = scale_factor(t, 2 + index),
          .k_is_contiguous = is_a ? !p.trans_a : p.trans_b,
          .is_nz = is_a ? p.nz_a : p.nz_b,
          .is_on_chip = is_a ? p.a_on_chip : p.b_on_chip,
          .stored_bits = traits(stored_types(p.input)[index]).bits};
}

}  // namespace detail

constexpr Side side_a(const Problem& p, const CubeTiling& t) { return detail::side_of(p, t, true); }
constexpr Side side_b(const Problem& p, const CubeTiling& t) {
  return detail::side_of(p, t, false);
}

/// The bytes that a tiling takes in one core.
struct Buffers {
  int64_t l1 = 0;
  int64_t l0a = 0;
  int64_t l0b = 0;
  int64_t l0c = 0;
  int64_t bias = 0;
  /// One chunk each of A and B, with their scale chunks.
  int64_t transfer = 0;
};

/// The tiling must have passed the rules on ranges and depths.
constexpr Buffers buffers(const Problem& p, const CubeTiling& t) {
  const InputTraits& type = traits(p.input);
  Buffers used{.l0a = t.base_m * t.base_k * type.bits / 8 * t.db_l0a,
               .l0b = t.base_n * t.base_k * type.bits / 8 * t.db_l0b,
               .l0c = t.base_m * t.base_n * 4 * t.db_l0c,
               .bias = t.base_n * p.bias_bytes};
  used.l1 = used.bias;
  for (const Side& side : {side_a(p, t), side_b(p, t)}) {
    const int64_t unit = side.k_is_contiguous ? 1 : type.fractal();
    const int64_t length = side.step * side.chunk_k;
    const int64_t codes = detail::pieces(side.base, unit) * unit * length * type.bits / 8;
    const int64_t scales = side.base * length / 32 * side.scale_factor_k * side.scale_factor_rows;
    const int64_t chunk = codes + (type.is_mx ? scales : 0);
    used.transfer += chunk;
    used.l1 += chunk * side.stages();
  }
  return used;
}

}  // namespace nibblas::ascend
