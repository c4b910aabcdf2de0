#include "nibblas/block_tensor.h"

#include "core/check.h"
#include "core/memory.h"
#include "core/names.h"
#include "formats/block_formats.h"
#include "formats/block_views.h"

namespace nibblas {
namespace {

constexpr Named kLayouts[] = {{"plain"}, {"ascend"}, {"swizzled"}, {"ascend_nz"}};
constexpr Named kScopes[] = {{"tensor"}, {"expert"}, {"row"}};
constexpr Named kOrders[] = {{"follow"}, {"k-inner"}, {"k-outer"}};

/// Whether the scales store the last two axes the other way round from the codes.
bool scales_are_transposed(const BlockSpec& spec) {
  if (spec.scale_order == ScaleOrder::follow) return false;
  const int rank = spec.shape.size();
  const int axis = spec.blocked_axis();
  if (scale_group(spec.format, spec.layout).rows > 1) {
    fail("the {} layout has only one scale order", name(spec.layout));
  }
  if (rank < 2 || axis < rank - 2) {
    fail("scale order {} needs a matrix blocked along one of its axes, not axis {} of shape {}",
         name(spec.scale_order), axis, to_string(spec.shape));
  }
  return (axis == rank - 1) != (spec.scale_order == ScaleOrder::k_inner);
}

/// Ascend splits hif4's scale words into two planes when they are stored [blocks, rows].
bool has_split_words(const BlockSpec& spec) {
  return spec.format == Format::hif4 && spec.layout == ScaleLayout::ascend &&
         (spec.blocked_axis() == spec.shape.size() - 1) == scales_are_transposed(spec);
}

}  // namespace

std::string_view name(GlobalScope scope) { return row_of(kScopes, scope).name; }
std::string_view name(Format format) { return describe(format).name; }
std::string_view name(ScaleLayout layout) { return row_of(kLayouts, layout).name; }
std::string_view name(ScaleOrder order) { return row_of(kOrders, order).name; }

GlobalScope parse_global_scope(std::string_view text) {
  return parse_name<GlobalScope>(kScopes, text, "scope of a global scale");
}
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
DType scale_dtype(Format format) { return describe(format).scale_dtype; }
int block_size(Format format) { return describe(format).block_size; }

int BlockSpec::blocked_axis() const { return normalize_axis(axis, shape.size()); }
int64_t BlockSpec::code_bytes() const { return contiguous_bytes(element_dtype(format), shape); }
int64_t BlockSpec::scale_bytes() const {
  return contiguous_bytes(scale_dtype(format), scale_shape());
}

Dims BlockSpec::scale_shape() const {
  element_count(shape);
  const int blocked = blocked_axis();
  check_layout(format, layout, shape, blocked);
  const ScaleGroup group = scale_group(format, layout);
  Dims result = shape;
  result[blocked] = ceil_div(shape[blocked], int64_t{block_size(format)} * group.blocks);
  if (scales_are_transposed(*this)) result = result.transposed();

  if (group.rows > 1) {
    if (blocked != shape.size() - 1) result = result.transposed();
    int64_t& rows = result[shape.size() - 2];
    rows = ceil_div(rows, group.rows);
    result.push_back(group.rows);
  }
  if (layout != ScaleLayout::plain) result.push_back(group.blocks);
  return result;
}

Dims BlockSpec::scale_strides() const {
  const int rank = shape.size();
  const Dims stored = contiguous_strides(scale_dtype(format), scale_shape());
  Dims strides(std::span(stored.begin(), rank));
  for (int64_t& stride : strides) stride *= storage_bits(scale_dtype(format)) / 8;
  if (has_split_words(*this)) strides.back() = 2;
  const bool rows_are_last = scale_group(format, layout).rows > 1 && blocked_axis() != rank - 1;
  return rows_are_last || scales_are_transposed(*this) ? strides.transposed() : strides;
}

int64_t BlockSpec::scale_half_stride() const {
  return has_split_words(*this) ? 2 * scale_shape()[shape.size() - 1] : 2;
}

Dims BlockSpec::global_shape() const {
  const int rank = shape.size();
  if (global_scope != GlobalScope::tensor && format != Format::nvfp4) {
    fail("{} has no global scale", name(format));
  }
  if (global_scope == GlobalScope::expert && (rank < 3 || blocked_axis() < rank - 2)) {
    fail(
        "a global scale per expert needs a stack of matrices blocked along one of their axes, not "
        "axis {} of shape {}",
        axis, to_string(shape));
  }
  Dims result = global_scope == GlobalScope::tensor ? Dims::filled(rank, 1) : shape;
  result[blocked_axis()] = 1;
  if (global_scope == GlobalScope::expert) result[rank - 2] = result[rank - 1] = 1;
  return result;
}

BlockTensor::BlockTensor(const BlockSpec& spec)
    : MutableBlockView(spec, nullptr, nullptr), spec_(spec) {
  const int64_t code_bytes = spec.code_bytes();
  const int64_t scale_bytes = spec.scale_bytes();
  const auto lay_out = [&](Arena arena) {
    codes.data = arena.take<uint8_t>(code_bytes);
    scales = arena.take<uint8_t>(scale_bytes);
    if (format == Format::nvfp4)
      global_scale.data = arena.take<float>(element_count(global_scale.shape));
    return arena.used();
  };
  storage_ = allocate(lay_out(Arena()));
  lay_out(Arena(storage_.get()));
}

}  // namespace nibblas
