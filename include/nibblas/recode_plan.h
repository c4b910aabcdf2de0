// Chooses which of a checkpoint's tensors to recode (docs/command-line.md).
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/model.h"
#include "nibblas/stored.h"

namespace nibblas {

/// Shell patterns for whole names, in which * also matches dots.
struct Selection {
  std::vector<std::string> include = {};  ///< Empty means the plan's default.
  std::vector<std::string> exclude = {};
};

struct Step {
  TensorSpec to;
  std::string left_because = {};  ///< Empty if the tensor is recoded.
  bool transposes = false;        ///< As RecodeTask::transposes.
};

/// One step for each tensor. A plan throws ValueError if a pattern matches no name, or if it would
/// recode nothing.
using RecodePlan = std::vector<Step>;

/// What a tensor of this name is, such as "a router", if plan_quantize leaves it by default.
/// Otherwise empty.
std::string_view role_left_by_default(const std::string& name);

/// Float tensors become `target`, each in its own shape. By default embeddings, output heads,
/// routers, norms, biases and scales are left. So are vectors and tensors shorter than a block,
/// unless they are included by their exact name. A lone tensor is always taken.
///
/// With a convention, what it has no place for is left too, and gpt-oss's experts, which are
/// [E, K, N] while dense, become [E, N, K].
RecodePlan plan_quantize(std::span<const StoredTensor> tensors, const TensorSpec& target,
                         const Selection& selection = {},
                         std::optional<Convention> convention = {});

/// Block tensors and floats of 8 bits or fewer become `dtype`.
RecodePlan plan_dequantize(std::span<const StoredTensor> tensors, DType dtype,
                           const Selection& selection = {});

/// Block tensors get this layout, or keep theirs if it is unset, and this order.
RecodePlan plan_layout(std::span<const StoredTensor> tensors, std::optional<ScaleLayout> layout,
                       ScaleOrder order, const Selection& selection = {});

}  // namespace nibblas
