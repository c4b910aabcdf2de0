#include "ascend/costs.h"

#include <numeric>

#include "core/integer.h"

namespace nibblas::ascend {
namespace {

constexpr int64_t kMxBlock = 32;

double scalar_cycles(const Kernel& kernel) {
  const Constants& constants = kernel.chip.constants;
  const Style style = kernel.tiling.style;
  if (style == Style::direct) return constants.scalar_direct_cycles;
  if (kernel.tiling.copy_template == Template::norm) return constants.scalar_norm_cycles;
  return style == Style::dynamic ? constants.scalar_dynamic_cycles
                                 : constants.scalar_constant_cycles;
}

/// The cost of `total` in pieces of `length`.
template <class Cost>
double in_pieces(int64_t total, int64_t length, Cost cost) {
  const int64_t whole = total / length;
  const int64_t rest = total % length;
  return static_cast<double>(whole) * cost(length) + (rest > 0 ? cost(rest) : 0);
}

}  // namespace

Feed::Feed(const Kernel& kernel, const Side& side)
    : chip_(kernel.chip), type_(traits(kernel.problem.input)), side_(side), k_(kernel.problem.k) {
  const bool is_norm = kernel.tiling.copy_template == Template::norm;
  copy_length_ = is_norm ? kernel.tiling.base_k : side.chunk_k;
  slots_ = is_norm ? side.depth : side.step * side.stages();
  if (side.is_nz) return;

  // Rows start on multiples of `unit`, and so straddle a line's end this often on average.
  const int64_t pitch = side.k_is_contiguous ? k_ : side.rows;
  const int64_t row = std::min(side.k_is_contiguous ? copy_length_ : side.base, pitch);
  const int64_t line = chip_.core.line_bytes * 8 / side.stored_bits;
  const int64_t origin = side.k_is_contiguous ? 0 : side.single;
  const int64_t unit = std::gcd(std::gcd(line, origin), std::gcd(pitch, row));
  overfetch_ = static_cast<double>(row + line - unit) / static_cast<double>(std::max(row, line));
}

double Feed::copy_cycles(int64_t rows, int64_t length) const {
  const Constants& constants = chip_.constants;
  const int64_t stored_rows = side_.k_is_contiguous ? rows : length;
  const int64_t stored_columns = side_.k_is_contiguous ? length : rows;
  const int64_t runs = side_.is_nz ? ceil_div(stored_columns, type_.fractal()) : stored_rows;
  const double bytes = static_cast<double>(rows * length * side_.stored_bits) / 8;
  return constants.copy_cycles + overfetch_ * (static_cast<double>(runs) * constants.row_cycles +
                                               bytes / constants.copy_rate);
}

double Feed::scale_copy_cycles(int64_t rows, int64_t length) const {
  if (!type_.is_mx) return 0;
  // One instruction serves scaleFactorM or scaleFactorN panels.
  return chip_.constants.copy_cycles / static_cast<double>(side_.scale_factor_rows) +
         static_cast<double>(rows * ceil_div(length, kMxBlock)) / chip_.constants.copy_rate;
}

double Feed::panel_cycles(int64_t rows) const {
  return in_pieces(k_, copy_length_, [&](int64_t length) { return copy_cycles(rows, length); }) +
         in_pieces(k_, scale_length(),
                   [&](int64_t length) { return scale_copy_cycles(rows, length); });
}

double Feed::panel_bytes(int64_t rows) const {
  const int64_t row =
      ceil_div(k_ * side_.stored_bits, 8) + (type_.is_mx ? ceil_div(k_, kMxBlock) : 0);
  return static_cast<double>(rows * row);
}

double Feed::load_cycles(int64_t rows) const {
  const CubeCore& core = chip_.core;
  double rate = side_.name == "A" ? core.l0a_rate : core.l0b_rate;
  if (type_.bits == 4 && !side_.k_is_contiguous) rate = std::min(rate, core.transposing_rate);
  const double scales = type_.is_mx ? 1 / (kMxBlock * core.scale_rate) : 0;
  return static_cast<double>(round_up(rows, 16)) * (type_.bits / (8 * rate) + scales);
}

StepCosts::StepCosts(const Kernel& kernel, const Feed& a, const Feed& b, int64_t rows,
                     int64_t columns) {
  const Constants& constants = kernel.chip.constants;
  const InputTraits& type = traits(kernel.problem.input);
  const double slowdown = a.slots() > 1 || b.slots() > 1 ? 1 + constants.l1_conflict : 1;
  fractal_ = type.fractal();
  mte1_fixed_ = slowdown * constants.mte1_step_cycles;
  mte1_per_k_ = slowdown * (a.load_cycles(rows) + b.load_cycles(columns));
  mac_fixed_ = constants.mac_step_cycles;
  mac_per_k_ =
      static_cast<double>(ceil_div(rows, 16) * ceil_div(columns, 16)) / type.cube_k(kernel.chip);
  // Scales double the loads that a step issues.
  scalar_ = scalar_cycles(kernel) * (type.is_mx ? 2 : 1);
  fixpipe_ =
      static_cast<double>(rows * columns * out_bytes(kernel.problem)) / constants.fixpipe_rate;
}

int out_bytes(const Problem& problem) {
  if (problem.out_bytes != 0) return problem.out_bytes;
  return traits(problem.input).bits == 32 ? 4 : 2;
}

}  // namespace nibblas::ascend
