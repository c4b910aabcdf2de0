
#include <format>

#include "core/names.h"
#include "permute/plan.h"

namespace nibblas {
namespace {

struct StrategyRow {
  std::string_view name;
  std::string_view method;
};

constexpr StrategyRow kStrategies[] = {
    {"copy", "one run of bytes"},
    {"rows", "whole rows, copied"},
    {"elements", "one element at a time"},
    {"shuffle", "short inner axes, by byte shuffles"},
    {"transpose", "tiles, transposed in registers"},
    {"gather", "tiles, one element at a time"},
};

/// Outermost first, as in a shape.
std::string list(std::span<const Axis> axes) {
  std::string text;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    text += std::format("{}{} ({} -> {})", text.empty() ? "" : " x ", axis->extent, axis->from,
                        axis->to);
  }
  return text;
}

std::string describe(std::string_view label, const AxisGroup& group, std::span<const Axis> axes) {
  if (axes.empty()) return "";
  return std::format("{:10}{}, {}\n", label, list(axes),
                     group.pieces > 1 ? std::format("cut every {}", group.step) : "whole");
}

}  // namespace

std::string_view name(PermuteStrategy strategy) { return row_of(kStrategies, strategy).name; }

std::string to_string(const MovePlan& plan) {
  const StrategyRow& row = row_of(kStrategies, plan.strategy);
  std::string text = std::format("strategy  {}: {}\n", row.name, row.method);
  text +=
      std::format("element   {} {}{}{}\n", plan.element, plan.in_nibbles ? "nibble" : "byte",
                  plan.element == 1 ? "" : "s", plan.padded ? "; rows end in a zero nibble" : "");
  text += describe("along", plan.along, plan.along_axes());
  text += describe("across", plan.across, plan.across_axes());
  text += describe("batch", plan.batch, std::span(&plan.batch_axis(), plan.batch.rank));
  if (!plan.rest_axes().empty()) text += std::format("loops     {}\n", list(plan.rest_axes()));
  return text + std::format("pieces    {}{}{}, written {} the cache\n", plan.pieces,
                            plan.is_parallel ? "" : " on one thread",
                            plan.is_buffered ? ", buffered" : "",
                            plan.streams ? "past" : "through");
}

}  // namespace nibblas
