#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "core/check.h"
#include "io/conventions.h"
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
    return std::format("without an axis {}", block->axis);
  }
  const int64_t length = shape[normalize_axis(block->axis, shape.size())];
  return length < block_size(block->format) ? "shorter than a block" : "";
}

/// Other models that fuse their experts have no bias, and keep K last.
bool is_dense_gpt_oss_experts(const StoredTensor& tensor, std::span<const StoredTensor> tensors) {
  return names_fused_experts(tensor.name) && shape_of(tensor.spec).size() == 3 &&
         std::ranges::count(tensors, tensor.name + "_bias", &StoredTensor::name) > 0;
}

/// Some options would have every tensor left, which the first one's own reason might not show.
void check_can_hold(Convention convention, BlockSpec target) {
  target.shape = {2, block_size(target.format)};
  target.axis = -1;
  if (target.global_scope == GlobalScope::expert) target.global_scope = GlobalScope::tensor;
  const std::string reason = obstacle(convention, "weight", target);
  if (!reason.empty()) fail("the {} convention has no tensor that is {}", name(convention), reason);
}

Step fit_to(Convention convention, const StoredTensor& tensor, BlockSpec to, bool transposes) {
  if (convention == Convention::gpt_oss && !transposes &&
      !matches("*.mlp[12]_weight", tensor.name)) {
    return leave(tensor, "not the weight of gpt-oss's experts");
  }
  if (transposes && to.blocked_axis() == 2) {
    to.shape = to.shape.transposed();
  } else {
    transposes = false;
  }
  const std::string reason = obstacle(convention, tensor.name, to);
  if (!reason.empty()) return leave(tensor, reason);
  return {recode_to(tensor, to).to, "", transposes};
}

}  // namespace

std::string_view role_left_by_default(const std::string& name) {
  for (const Role& role : kLeftByDefault) {
    if (matches(role.pattern, name)) return role.name;
  }
  return "";
}

RecodePlan plan_quantize(std::span<const StoredTensor> tensors, const TensorSpec& target,
                         const Selection& selection, std::optional<Convention> convention) {
  if (convention && std::holds_alternative<BlockSpec>(target)) {
    check_can_hold(*convention, std::get<BlockSpec>(target));
  }
  return make_plan(tensors, selection, [&](const StoredTensor& tensor) {
    if (!is_wide_float(tensor.spec)) {
      return leave(tensor, has_float_values(tensor.spec) ? "already quantized"
                                                         : "not float32, bfloat16 or float16");
    }
    const Dims& shape = shape_of(tensor.spec);
    if (tensors.size() > 1 && std::ranges::count(selection.include, tensor.name) == 0) {
      const std::string role(role_left_by_default(tensor.name));
      if (selection.include.empty() && !role.empty()) return leave(tensor, role);
      const std::string reason = reason_in_shape(shape, target);
      if (!reason.empty()) return leave(tensor, reason);
    }
    TensorSpec to = with_shape(target, shape);
    auto* block = std::get_if<BlockSpec>(&to);
    // Beside stacks of experts, a plain matrix counts as one.
    if (block != nullptr && block->global_scope == GlobalScope::expert && shape.size() < 3) {
      block->global_scope = GlobalScope::tensor;
    }
    if (block == nullptr || !convention) return recode_to(tensor, to);
    return fit_to(*convention, tensor, *block, is_dense_gpt_oss_experts(tensor, tensors));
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
