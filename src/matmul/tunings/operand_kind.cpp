#include "matmul/tunings/operand_kind.h"

#include <algorithm>

#include "core/check.h"
#include "core/names.h"
#include "nibblas/tuning_table.h"

namespace nibblas {
namespace {

constexpr Named kOrders[] = {{"row"}, {"column"}, {"packed", "prepacked"}};

struct DenseType {
  std::string_view name;
  std::string_view alias;
  DType dtype;
};

// Under mstuner's names.
constexpr DenseType kDenseTypes[] = {{"fp32", "float32", DType::float32},
                                     {"bf16", "bfloat16", DType::bfloat16},
                                     {"fp16", "float16", DType::float16}};

void set_type(std::string_view text, OperandKind& kind) {
  for (const DenseType& type : kDenseTypes) {
    if (text != type.name && text != type.alias) continue;
    kind = {.format = {}, .dense = type.dtype};
    return;
  }
  try {
    kind.format = parse_format(text);
  } catch (const ValueError& error) {
    fail("{}, fp32, bf16, fp16", error.what());
  }
}

}  // namespace

std::array<std::string_view, 3> split_operand(std::string_view text) {
  std::array<std::string_view, 3> parts;
  for (int i = 0; i < 2; ++i) {
    parts[i] = text.substr(0, text.find(':'));
    text.remove_prefix(std::min(parts[i].size() + 1, text.size()));
  }
  parts[2] = text;
  return parts;
}

std::string to_string(const OperandKind& kind) {
  std::string_view type = kind.format ? name(*kind.format) : name(kind.dense);
  for (const DenseType& dense : kDenseTypes) {
    if (type == dense.alias) type = dense.name;
  }
  const std::string text = std::format("{}:{}", type, row_of(kOrders, kind.order).name);
  return kind.layout == ScaleLayout::plain ? text : std::format("{}:{}", text, name(kind.layout));
}

OperandKind parse_operand_kind(std::string_view text) {
  const auto [type, order, layout] = split_operand(text);
  OperandKind kind;
  if (!type.empty()) set_type(type, kind);
  if (!order.empty()) kind.order = parse_name<OperandKind::Order>(kOrders, order, "layout");
  if (layout.empty()) return kind;
  if (!kind.format || kind.order == OperandKind::Order::packed)
    fail("'{}': a dense or packed operand has no scale layout", text);
  kind.layout = parse_scale_layout(layout);
  return kind;
}

}  // namespace nibblas
