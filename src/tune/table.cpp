#include <mutex>

#include "core/check.h"
#include "core/names.h"
#include "nibblas/tuning_table.h"
#include "tune/cases.h"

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

std::string to_string(const OperandKind& kind) {
  std::string_view type = kind.format ? name(*kind.format) : name(kind.dense);
  for (const DenseType& dense : kDenseTypes) {
    if (type == dense.alias) type = dense.name;
  }
  const std::string text = fmt::format("{}:{}", type, row_of(kOrders, kind.order).name);
  return kind.layout == ScaleLayout::plain ? text : fmt::format("{}:{}", text, name(kind.layout));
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

bool TuningTable::has_shape(int64_t m, int64_t n, int64_t k) const {
  if (size_ == 0) return false;
  const std::shared_lock lock(mutex_);
  const auto first = entries_.lower_bound({.m = m, .n = n, .k = k, .groups = -1});
  return first != entries_.end() && first->first.m == m && first->first.n == n &&
         first->first.k == k;
}

std::optional<Tiling> TuningTable::find(const TuningKey& key) const {
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

void TuningTable::set(const TuningKey& key, const std::optional<Tiling>& tiling) {
  if (tiling) check_tiling(*tiling);
  const std::scoped_lock lock(mutex_);
  if (tiling) {
    entries_[key] = *tiling;
  } else {
    entries_.erase(key);
  }
  size_ = std::ssize(entries_);
}

}  // namespace nibblas
