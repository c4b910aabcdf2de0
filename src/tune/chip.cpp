// The tuner for an Ascend chip: CATLASS's search spaces and wider ones, timed by the model.

#include <algorithm>

#include "ascend/costs.h"
#include "ascend/schedule.h"
#include "core/check.h"
#include "core/names.h"
#include "core/sort.h"
#include "matmul/tunings/operand_kind.h"
#include "tune/cases.h"

namespace nibblas {
namespace {

using ascend::CubeTiling;
using ascend::Input;
using ascend::Kernel;

/// One of mstuner's kernels. Its n and L1 k run from 128 to 256, and its L0 k from 32 to 64.
struct CatlassKernel {
  std::string_view name;
  ascend::Generation generation;
  Input input;
  int64_t least_m;
  int64_t most_m;
  Swizzle swizzle;
};

constexpr CatlassKernel kCatlassKernels[] = {
    {"43_ascend950_basic_matmul", ascend::Generation::ascend950, Input::fp32, 128, 256, {3, 1}},
    {"00_basic_matmul", ascend::Generation::ascend910b, Input::fp16, 32, 128, {3, 0}},
};

constexpr Input kWideInputs[] = {Input::mxfp4, Input::mxfp8, Input::int8, Input::fp16, Input::fp32};
constexpr int kWideCases = 32;  // of each type

enum class Layout : uint8_t { row, column, zn, nz };
constexpr Named kLayouts[] = {{"row"}, {"column"}, {"zN"}, {"nZ"}};
constexpr Named kOutputs[] = {
    {"fp16", "float16"}, {"bf16", "bfloat16"}, {"fp32", "float32"}, {"int32"}};

/// What --A, --B and --C ask for.
struct Wanted {
  explicit Wanted(const TuneRequest& request) {
    const std::string_view texts[] = {request.a, request.b, request.c};
    for (int i = 0; i < 3; ++i) {
      const auto [type, layout, more] = split_operand(texts[i]);
      if (!more.empty()) fail("for a chip, write an operand as TYPE:LAYOUT, not '{}'", texts[i]);
      if (!layout.empty()) layouts[i] = parse_name<Layout>(kLayouts, layout, "layout");
      if (type.empty()) continue;
      if (i == 2) {
        output = kOutputs[parse_name<size_t>(kOutputs, type, "type of C")].name;
      } else {
        add_type(ascend::parse_input(type));
      }
    }
    if (layouts[2] != Layout::row) fail("the model writes C in rows, not as '{}'", request.c);
  }

  /// A's comes first.
  void add_type(Input given) {
    const Input a = input.value_or(given);
    const bool is_mixed = std::array{a, given} == stored_types(Input::mxfp8_mxfp4);
    if (a != given && !is_mixed) {
      fail("the model takes A and B of one type, or mxfp8 and mxfp4, not {} and {}", traits(a).name,
           traits(given).name);
    }
    input = is_mixed ? Input::mxfp8_mxfp4 : given;
  }

  std::optional<Input> input;
  std::string_view output;
  std::array<Layout, 3> layouts = {};
};

std::string_view usual_output(Input input) {
  const int bits = traits(input).bits;
  return bits == 32 ? "fp32" : traits(input).is_mx || input == Input::bf16 ? "bf16" : "fp16";
}

class ChipTuner {
 public:
  ChipTuner(const ascend::Chip& chip, const TuneRequest& request)
      : chip_(chip), request_(request), wanted_(request) {}

  void add_catlass(const CatlassKernel& source) {
    const bool fits = chip_.generation == source.generation && !request_.group_count &&
                      wanted_.layouts == std::array<Layout, 3>() &&
                      wanted_.input.value_or(source.input) == source.input &&
                      output_of(source.input) == usual_output(source.input);
    if (!fits) return;
    Kernel kernel{chip_,
                  problem_of(source.input),
                  {.unit_flag = true, .swizzle = source.swizzle, .style = ascend::Style::direct}};
    CubeTiling& t = kernel.tiling;
    t.intrinsics_check = needs_long_rows();
    for (t.base_m = source.least_m; t.base_m <= source.most_m; t.base_m += 16) {
      for (t.base_n = 128; t.base_n <= 256; t.base_n += 16) {
        for (t.l1_k = 128; t.l1_k <= 256; t.l1_k += 16) {
          for (t.base_k = 32; t.base_k <= 64; t.base_k += 16) {
            t.step_ka = t.step_kb = ceil_div(t.l1_k, t.base_k);
            t.depth_a1 = t.depth_b1 = 2 * t.step_ka;
            if (is_legal(chip_, kernel.problem, t))
              add(std::format("catlass_gemm_{}", source.name), kernel);
          }
        }
      }
    }
  }

  /// Returns why the type has no tiling, if it has none.
  std::string add_wide(Input input) {
    Kernel kernel{chip_, problem_of(input), {.intrinsics_check = needs_long_rows()}};
    if (request_.group_count)
      kernel.group_sizes = random_group_sizes(*request_.group_count, request_.m);
    std::vector<CubeTiling> tilings;
    try {
      tilings = best_tilings(kernel, kWideCases);
    } catch (const ValueError& error) {
      return error.what();
    }
    for (const CubeTiling& tiling : tilings) {
      kernel.tiling = tiling;
      double least = predict(kernel).task_us;
      for (const Swizzle swizzle : {Swizzle{4, 0}, {4, 1}, {8, 0}, {8, 1}}) {
        Kernel other = kernel;
        other.tiling.swizzle = swizzle;
        const double time = predict(other).task_us;
        if (time < least * 0.999) kernel = other;
        least = std::min(least, time);
      }
      add(request_.group_count ? "ascendc_grouped_gemm_mdl" : "ascendc_gemm_mdl", kernel);
    }
    return "";
  }

  TuneReport run() {
    for (const CatlassKernel& source : kCatlassKernels) add_catlass(source);
    std::string refusal;
    if (request_.kernels.empty() || report_.cases.empty()) {
      for (const Input input :
           wanted_.input ? std::span(&*wanted_.input, 1) : std::span<const Input>(kWideInputs)) {
        refusal = add_wide(input);
      }
    }
    if (report_.cases.empty() && !refusal.empty()) fail("{}", refusal);
    if (report_.cases.empty()) {
      fail(
          "no case matches '{}': the kernels are 43_ascend950_basic_matmul (950, fp32), "
          "00_basic_matmul (910B, fp16), ascendc_gemm_mdl and, with groups, "
          "ascendc_grouped_gemm_mdl",
          request_.kernels);
    }
    report_.origin = std::format("predicted for {}", chip_.name);
    report_.request = request_;
    report_.candidates = std::ssize(report_.cases);
    name_winners();
    return report_;
  }

 private:
  std::string_view output_of(Input input) const {
    return wanted_.output.empty() ? usual_output(input) : wanted_.output;
  }

  bool needs_long_rows() const {
    return chip_.generation == ascend::Generation::ascend910b &&
           std::max({request_.m, request_.n, request_.k}) > 65535;
  }

  ascend::Problem problem_of(Input input) const {
    const auto [a, b, c] = wanted_.layouts;
    ascend::Problem problem{.input = input,
                            .m = request_.m,
                            .n = request_.n,
                            .k = request_.k,
                            .trans_a = a == Layout::column || a == Layout::nz,
                            .trans_b = b == Layout::column || b == Layout::nz,
                            .nz_a = a >= Layout::zn,
                            .nz_b = b >= Layout::zn};
    const int bytes = output_of(input).ends_with("32") ? 4 : 2;
    if (bytes != ascend::out_bytes(problem)) problem.out_bytes = bytes;
    return problem;
  }

  void add(const std::string& name, const Kernel& kernel) {
    const auto& [chip, p, t, groups] = kernel;
    const auto operand = [&](std::string_view type, int i) {
      return std::format("{}:{}", type, row_of(kLayouts, wanted_.layouts[i]).name);
    };
    const auto [a, b] = stored_types(p.input);
    TuneCase one = make_case(
        {name,
         {operand(traits(a).name, 0), operand(traits(b).name, 1), operand(output_of(p.input), 2)},
         {t.base_m, t.base_n, side_a(p, t).chunk_k},
         {t.base_m, t.base_n, t.base_k},
         ascend::swizzle_of(p, t)});
    if (t.l1_k == 0) {
      one.description +=
          std::format("_step{}x{}_depth{}x{}", t.step_ka, t.step_kb, t.depth_a1, t.depth_b1);
    }
    if (traits(p.input).is_mx) {
      one.description +=
          std::format("_mx{:08x}", t.mx_type_para == 0 ? 0x01010101 : t.mx_type_para);
    }
    if (!one.description.contains(request_.kernels)) return;
    one.id = std::ssize(report_.cases) + 1;
    one.microseconds = predict(kernel).task_us;
    one.tiling = to_flags(kernel);
    report_.cases.push_back(one);
    kernels_.push_back(kernel);
  }

  /// The fastest case of each type.
  void name_winners() {
    std::vector<TuneCase> cases = report_.cases;
    sort_stably(cases, &TuneCase::microseconds);
    report_.winner_id = cases[0].id;
    std::vector<std::string_view> seen;
    for (const TuneCase& one : cases) {
      if (std::ranges::count(seen, one.operands[0]) > 0) continue;
      seen.push_back(one.operands[0]);
      report_.notes.push_back(std::format("best for {} is case {}, {:.3f} us: nibblas model {}\n{}",
                                          one.operands[0], one.id, one.microseconds, one.tiling,
                                          to_constexpr(kernels_[one.id - 1])));
    }
  }

  const ascend::Chip& chip_;
  const TuneRequest& request_;
  Wanted wanted_;
  TuneReport report_;
  std::vector<Kernel> kernels_;  // one for each case
};

}  // namespace

TuneReport tune(const ascend::Chip& chip, const TuneRequest& request) {
  const TuneRequest checked = checked_request(request);
  return ChipTuner(chip, checked).run();
}

}  // namespace nibblas
