// What quantize, dequantize and convert share: one tensor or a whole checkpoint is planned,
// recoded and reported.
#pragma once

#include <functional>
#include <span>

#include "nibblas/recode.h"
#include "nibblas/recode_plan.h"
#include "output.h"

namespace nibblas::cli {

using Planner = std::function<RecodePlan(std::span<const StoredTensor>)>;

struct RecodeJob {
  /// --include, --exclude, --threads and --isa.
  void declare(Flags& flags);
  void run(const Planner& planner) const;

  InputFlags input;
  OutputFlags output;
  Selection selection;
  RecodeOptions options;
  Context context;
  /// Whether other producers' parts are read as block tensors.
  bool joins_parts = false;
  /// If set, a whole checkpoint is written as a model in it.
  std::optional<Convention> convention;
};

}  // namespace nibblas::cli
