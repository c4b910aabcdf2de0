#include "nibblas/block_tensor.h"

#include <cstring>

#include "core/check.h"
#include "core/memory.h"
#include "core/names.h"
#include "formats/block_formats.h"
#include "formats/scale_layout.h"

namespace nibblas {
namespace {

constexpr Named kLayouts[] = {{"plain"}, {"ascend"}};
constexpr Named kOrders[] = {{"follow"}, {"k-inner"}, {"k-outer"}};

/// Whether the scales store the last two axes the other way round from the codes.
bool scales_are_transposed(const BlockSpec& spec) {
  if (spec.scale_order == ScaleOrder::follow) return false;
  const int rank = spec.shape.size();
  const int axis = spec.blocked_axis();
  if (rank < 2 || axis < rank - 2) {
    fail("scale order {} needs a matrix blocked along one of its axes, not axis {} of shape {}",
         name(spec.scale_order), axis, to_string(spec.shape));
  }
  return (axis == rank - 1) != (spec.scale_order == ScaleOrder::k_inner);
}

std::shared_ptr<void> allocate_zeros(int64_t bytes) {
  std::shared_ptr<void> memory = allocate(bytes);
  std::memset(memory.get(), 0, bytes);
  return memory;
}

}  // namespace

std::string_view name(Format format) { return describe(format).name; }
std::string_view name(ScaleLayout layout) { return row_of(kLayouts, layout).name; }
std::string_view name(ScaleOrder order) { return row_of(kOrders, order).name; }

Format parse_format(std::string_view text) {
  return parse_name<Format>(kBlockFormats, text, "format");
}
ScaleLayout parse_scale_layout(std::string_view text) {
  return parse_name<ScaleLayout>(kLayouts, text, "scale layout");
}
ScaleOrder parse_scale_order(std::string_view text) {
  return parse_name<ScaleOrder>(kOrders, text, "scale order");
}

std::vector<Format> all_formats() {
  std::vector<Format> formats(std::size(kBlockFormats));
  for (size_t i = 0; i < formats.size(); ++i) formats[i] = static_cast<Format>(i);
  return formats;
}

DType element_dtype(Format format) { return describe(format).dtype; }
int block_size(Format format) { return describe(format).block_size; }

int BlockSpec::blocked_axis() const { return normalize_axis(axis, shape.size()); }
int64_t BlockSpec::code_bytes() const { return contiguous_bytes(element_dtype(format), shape); }
int64_t BlockSpec::scale_bytes() const { return element_count(scale_shape()); }

Dims BlockSpec::scale_shape() const {
  element_count(shape);
  const int group = 1 << scale_group_log2(layout);
  Dims result = shape;
  result[blocked_axis()] = ceil_div(shape[blocked_axis()], int64_t{block_size(format)} * group);
  if (scales_are_transposed(*this)) result = result.transposed();
  if (group > 1) result.push_back(group);
  return result;
}

Dims BlockSpec::scale_strides() const {
  const Dims strides = contiguous_strides(DType::float32, scale_shape()).without(shape.size());
  return scales_are_transposed(*this) ? strides.transposed() : strides;
}

BlockTensor::BlockTensor(const BlockSpec& spec)
    : MutableBlockView(spec, nullptr, nullptr),
      spec_(spec),
      code_storage_(allocate_zeros(spec.code_bytes())),
      scale_storage_(allocate_zeros(spec.scale_bytes())) {
  codes.data = code_storage_.get();
  scales = scale_storage_.get();
}

}  // namespace nibblas
