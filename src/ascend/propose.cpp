// Fills in what a tiling leaves open. A closed-form estimate picks the candidates that are worth
// simulating.

#include <algorithm>
#include <bit>

#include "ascend/costs.h"
#include "ascend/schedule.h"
#include "core/check.h"
#include "core/sort.h"

namespace nibblas::ascend {
namespace {

using Values = std::vector<int64_t>;

/// From `least`, up to the first that covers `length`.
Values powers_of_two(int64_t least, int64_t most, int64_t length) {
  Values values = {least};
  while (values.back() < std::min(length, most)) values.push_back(2 * values.back());
  return values;
}

Values base_sizes(int64_t given, int64_t length) {
  if (given != 0) return {given};
  Values sizes = {16};
  for (int64_t size = 16; size < std::min<int64_t>(length, 512);) {
    sizes.push_back(size += size < 256 ? 16 : 64);
  }
  return sizes;
}

/// Steps and depths, the least demanding first.
std::vector<std::array<int64_t, 2>> chunkings(const Kernel& kernel, const Side& side) {
  const CubeTiling& t = kernel.tiling;
  Values steps = {side.step_k};
  if (side.step_k == 0 && side.depth != 0) {
    const int64_t blocks = std::max<int64_t>(side.depth / side.step, 1);
    steps = {blocks % 2 == 0 ? blocks / 2 : blocks};
  } else if (side.step_k == 0 && t.l1_k != 0) {
    steps = {ceil_div(t.l1_k, t.base_k)};
  } else if (side.step_k == 0) {
    const int64_t blocks = ceil_div(kernel.problem.k, t.base_k);
    steps = side.step > 1 ? Values{blocks} : powers_of_two(1, 16, blocks);
  }
  if (side.depth != 0) return {{steps[0], side.depth}};
  std::vector<std::array<int64_t, 2>> all = {{steps[0], side.step * steps[0]}};
  for (const int64_t step : steps) all.push_back({step, 2 * side.step * step});
  return all;
}

/// The longest scale chunks that fit, since each copy has a fixed cost.
void lengthen_scale_chunks(Kernel& kernel) {
  CubeTiling& t = kernel.tiling;
  if (!traits(kernel.problem.input).is_mx || t.copy_template != Template::mdl) return;
  for (uint32_t factor = 2; factor <= 8; factor *= 2) {
    const uint32_t before = t.mx_type_para;
    t.mx_type_para = 0x01010000 | factor << 8 | factor;
    if (is_legal(kernel.chip, kernel.problem, t)) continue;
    t.mx_type_para = before;
    return;
  }
}

/// The busiest pipe of a core with a full share of tiles, plus the first copies.
double estimate_cycles(const Kernel& kernel) {
  const auto& [chip, p, t, groups] = kernel;
  const Feed a(kernel, side_a(p, t));
  const Feed b(kernel, side_b(p, t));
  const int64_t rows = groups.empty() ? std::min(t.base_m, p.m) : ceil_div(p.m, tile_rows(kernel));
  const int64_t columns = std::min(t.base_n, p.n);
  const int64_t length = std::min(t.base_k, p.k);
  const StepCosts costs(kernel, a, b, rows, columns);
  const int64_t tiles =
      t.single_m == 0 ? ceil_div(tile_rows(kernel) * ceil_div(p.n, t.base_n), core_count(kernel))
                      : ceil_div(t.single_m, t.base_m) * ceil_div(t.single_n, t.base_n);
  const double steps = static_cast<double>(p.k) / static_cast<double>(length) *
                       std::max({costs.mac(length), costs.mte1(length), costs.scalar()});
  const double copies =
      std::max(a.panel_cycles(rows) + b.panel_cycles(columns),
               (a.panel_bytes(rows) + b.panel_bytes(columns)) / chip.core.l2_rate);
  const bool overlaps = a.slots() > 1 && b.slots() > 1;
  // Among tilings that one pipe limits alike, this prefers those that load the other less.
  const double hidden = std::min(steps, copies) * (overlaps ? 0.1 : 1);
  return static_cast<double>(tiles) * (std::max(steps, copies) + hidden) +
         a.copy_cycles(rows, std::min(a.copy_length(), p.k)) +
         b.copy_cycles(columns, std::min(b.copy_length(), p.k));
}

class Search {
 public:
  explicit Search(const Kernel& given) : given_(given) {}

  void try_base(int64_t m, int64_t n, int64_t k) {
    Kernel kernel = given_;
    CubeTiling& t = kernel.tiling;
    if (t.base_m == 0) t.unit_flag = t.unit_flag.value_or(true);
    const bool scales_are_open = t.mx_type_para == 0 && (t.base_k == 0 || t.step_ka == 0);
    t.base_m = m;
    t.base_n = n;
    t.base_k = k;
    if (refuses(detail::check_base(kernel.chip, kernel.problem, t))) return;
    const auto a_choices = chunkings(kernel, side_a(kernel.problem, t));
    const auto b_choices = chunkings(kernel, side_b(kernel.problem, t));
    for (const auto [step_ka, depth_a1] : a_choices) {
      for (const auto [step_kb, depth_b1] : b_choices) {
        t.step_ka = step_ka;
        t.step_kb = step_kb;
        t.depth_a1 = depth_a1;
        t.depth_b1 = depth_b1;
        t.mx_type_para = given_.tiling.mx_type_para;
        if (refuses(check(kernel.chip, kernel.problem, t))) continue;
        if (scales_are_open) lengthen_scale_chunks(kernel);
        keep(kernel);
      }
    }
  }

  std::vector<CubeTiling> best(int count) {
    if (found_.empty()) {
      if (too_large_) predict(*too_large_);
      fail("{}", to_string(first_violation_));
    }
    const auto keep_fastest = [&](size_t kept) {
      sort_stably(found_, &Candidate::time);
      found_.resize(std::min(found_.size(), kept));
    };
    keep_fastest(std::max<size_t>(count, affordable()));
    Kernel kernel = given_;
    for (Candidate& candidate : found_) {
      kernel.tiling = candidate.tiling;
      if (found_.size() > 1) candidate.time = predict(kernel).task_us;
    }
    keep_fastest(count);
    std::vector<CubeTiling> tilings;
    for (const Candidate& candidate : found_) tilings.push_back(candidate.tiling);
    return tilings;
  }

 private:
  struct Candidate {
    double time;
    CubeTiling tiling;
  };

  bool refuses(const Violation& violation) {
    if (!first_violation_) first_violation_ = violation;
    return violation.rule != 0;
  }

  void keep(const Kernel& kernel) {
    if (can_simulate(kernel)) {
      found_.push_back({estimate_cycles(kernel), kernel.tiling});
    } else {
      too_large_ = kernel;
    }
  }

  /// How many simulations fit in a fraction of a second.
  size_t affordable() const {
    const Problem& p = given_.problem;
    // A group of a few rows takes as many steps as a whole tile, and cores with groups differ.
    const int64_t groups = std::ssize(given_.group_sizes);
    const auto rows = static_cast<double>(groups == 0 ? p.m : 32 * (p.m + 256 * groups));
    const double macs = rows * static_cast<double>(p.n * p.k);
    return static_cast<size_t>(std::clamp(2e14 / macs, 8.0, 200.0));
  }

  const Kernel& given_;
  std::vector<Candidate> found_;
  Violation first_violation_;
  std::optional<Kernel> too_large_;
};

/// The search divides by the given values, so their ranges are checked first.
void check_given(const Kernel& kernel) {
  CubeTiling t = kernel.tiling;
  for (int64_t* open :
       {&t.base_m, &t.base_n, &t.base_k, &t.step_ka, &t.step_kb, &t.depth_a1, &t.depth_b1}) {
    if (*open == 0) *open = 1;
  }
  if (const Violation broken = detail::check_ranges(kernel.chip, kernel.problem, t))
    fail("{}", to_string(broken));
  check_groups(kernel);
}

}  // namespace

std::vector<CubeTiling> best_tilings(const Kernel& kernel, int count) {
  if (count < 1) fail("the count of tilings must be at least 1, not {}", count);
  check_given(kernel);
  const auto& [chip, p, t, groups] = kernel;
  const InputTraits& type = traits(p.input);
  const Values depths =
      t.base_k != 0
          ? Values{t.base_k}
          : powers_of_two(std::max<int64_t>(type.is_mx ? 64 : 16, type.fractal()), 1024, p.k);
  const int64_t rows = groups.empty() ? p.m : std::ranges::max(groups);
  Search search(kernel);
  for (const int64_t m : base_sizes(t.base_m, t.single_m != 0 ? t.single_m : rows)) {
    for (const int64_t n : base_sizes(t.base_n, t.single_n != 0 ? t.single_n : p.n)) {
      for (const int64_t k : depths) search.try_base(m, n, k);
    }
  }
  return search.best(count);
}

Kernel propose(const Kernel& kernel) {
  return {kernel.chip, kernel.problem, best_tilings(kernel, 1).front(), kernel.group_sizes};
}

}  // namespace nibblas::ascend
