#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "core/check.h"
#include "nibblas/recode.h"
#include "nibblas/recode_plan.h"
#include "recode/pieces.h"
#include "recode/values.h"

namespace nibblas {
namespace {

struct Role {
  const char* pattern;
  const char* name;
};

/// What runtimes keep in full precision, by the names that models give it.
constexpr Role kLeftByDefault[] = {
    {"*embed*", "an embedding"},
    {"*wte.*", "an embedding"},
    {"*wpe.*", "an embedding"},
    {"*shared.weight", "an embedding"},
    {"*lm_head*", "the output head"},
    {"output.weight", "the output head"},
    {"*router*", "a router"},
    {"*.gate.weight", "a router"},
    {"*norm*", "a norm"},
    {"*bias", "a bias"},
    {"*bias.weight", "a bias"},
    {"*[._]scale", "a scale"},
    {"*[._]scale[s_]*", "a scale"},
};

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, name); });
}

void check_patterns(const std::vector<std::string>& patterns,
                    std::span<const StoredTensor> tensors) {
  for (const std::string& pattern : patterns) {
    const auto is_matched = [&](const StoredTensor& tensor) {
      return matches(pattern, tensor.name);
    };
    if (std::ranges::none_of(tensors, is_matched)) {
      fail("the pattern '{}' matches no tensor; it must match a whole name, as *{}* might", pattern,
           pattern);
    }
  }
}

Step leave(const StoredTensor& tensor, std::string reason) {
  return {tensor.spec, std::move(reason)};
}

/// A spec that cannot exist is reported with its tensor's name, before anything is written.
Step recode_to(const StoredTensor& tensor, const TensorSpec& spec) {
  try {
    part_specs(spec);
  } catch (const ValueError& error) {
    fail("tensor '{}': {}", tensor.name, error.what());
  }
  return {spec};
}

RecodePlan make_plan(std::span<const StoredTensor> tensors, const Selection& selection,
                     const std::function<Step(const StoredTensor&)>& step_for) {
  if (tensors.empty()) fail("there are no tensors");
  check_patterns(selection.include, tensors);
  check_patterns(selection.exclude, tensors);
  RecodePlan plan;
  for (const StoredTensor& tensor : tensors) {
    const bool included = selection.include.empty() || any_matches(selection.include, tensor.name);
    plan.push_back(!included                                     ? leave(tensor, "not included")
                   : any_matches(selection.exclude, tensor.name) ? leave(tensor, "excluded")
                                                                 : step_for(tensor));
  }
  if (std::ranges::any_of(plan, &std::string::empty, &Step::left_because)) return plan;

  const auto is_included = [](const Step& step) { return step.left_because != "not included"; };
  const size_t example = std::ranges::find_if(plan, is_included) - plan.begin();
  fail("no tensor is selected: {}'{}', {}, is {}", plan.size() > 1 ? "for example " : "",
       tensors[example].name, to_string(tensors[example].spec), plan[example].left_because);
}

/// Empty if there is no reason.
std::string reason_in_shape(const Dims& shape, const TensorSpec& target) {
  if (shape.size() < 2) return "not a matrix";
  const auto* block = std::get_if<BlockSpec>(&target);
  if (block == nullptr) return "";
  if (block->axis < -shape.size() || block->axis >= shape.size()) {
    return fmt::format("without an axis {}", block->axis);
  }
  const int64_t length = shape[normalize_axis(block->axis, shape.size())];
  return length < block_size(block->format) ? "shorter than a block" : "";
}

}  // namespace

RecodePlan plan_quantize(std::span<const StoredTensor> tensors, const TensorSpec& target,
                         const Selection& selection) {
  return make_plan(tensors, selection, [&](const StoredTensor& tensor) {
    if (!is_wide_float(tensor.spec)) {
      return leave(tensor, has_float_values(tensor.spec) ? "already quantized"
                                                         : "not float32, bfloat16 or float16");
    }
    const Dims& shape = shape_of(tensor.spec);
    if (tensors.size() > 1 && std::ranges::count(selection.include, tensor.name) == 0) {
      for (const Role& role : kLeftByDefault) {
        if (selection.include.empty() && matches(role.pattern, tensor.name)) {
          return leave(tensor, role.name);
        }
      }
      const std::string reason = reason_in_shape(shape, target);
      if (!reason.empty()) return leave(tensor, reason);
    }
    TensorSpec to = with_shape(target, shape);
    auto* block = std::get_if<BlockSpec>(&to);
    // Beside stacks of experts, a plain matrix counts as one.
    if (block != nullptr && block->global_scope == GlobalScope::expert && shape.size() < 3) {
      block->global_scope = GlobalScope::tensor;
    }
    return recode_to(tensor, to);
  });
}

RecodePlan plan_dequantize(std::span<const StoredTensor> tensors, DType dtype,
                           const Selection& selection) {
  return make_plan(tensors, selection, [&](const StoredTensor& tensor) {
    const bool is_quantized = has_float_values(tensor.spec) && !is_wide_float(tensor.spec);
    return is_quantized ? Step{DenseSpec{dtype, shape_of(tensor.spec)}}
                        : leave(tensor, "not a block tensor or a narrow float");
  });
}

RecodePlan plan_layout(std::span<const StoredTensor> tensors, std::optional<ScaleLayout> layout,
                       ScaleOrder order, const Selection& selection) {
  return make_plan(tensors, selection, [&](const StoredTensor& tensor) {
    const auto* block = std::get_if<BlockSpec>(&tensor.spec);
    if (block == nullptr) return leave(tensor, "not a block tensor");
    BlockSpec to = *block;
    to.layout = layout.value_or(to.layout);
    to.scale_order = order;
    return recode_to(tensor, to);
  });
}

}  // namespace nibblas
