// Within a layout's group, each bit of an index has a stride of its own. So an aligned range of
// scales is a strided tensor in every layout, and converting is a few permutes.

#include "quantize/scales.h"

#include <algorithm>
#include <span>

#include "core/check.h"
#include "core/memory.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "permute/move.h"
#include "quantize/staging.h"

namespace nibblas {
namespace {

/// A strided copy of bytes.
struct ScaleCopy {
  const uint8_t* from;
  uint8_t* to;
  Dims shape = {};
  Dims from_strides = {};
  Dims to_strides = {};

  /// Returns false if there is no room for it.
  bool add(Axis axis) {
    if (axis.extent == 1) return true;
    if (!shape.empty() && axis.from == shape.back() * from_strides.back() &&
        axis.to == shape.back() * to_strides.back()) {
      shape.back() *= axis.extent;
      return true;
    }
    if (shape.size() == kMaxRank) return false;
    shape.push_back(axis.extent);
    from_strides.push_back(axis.from);
    to_strides.push_back(axis.to);
    return true;
  }
};

/// The indices to copy along one axis.
struct ScaleRange {
  Range range;
  ScaleAxis from;
  ScaleAxis to;
};

/// Adds the axes from the last one back, so that grouped ones always find room.
void copy_scales(const ScaleCopy& inner, std::span<const ScaleRange> axes, const Context& context) {
  if (axes.empty()) {
    return move(MovePlan(8, inner.shape, inner.from_strides, inner.to_strides), inner.from,
                inner.to, context);
  }
  const auto& [range, from, to] = axes.back();
  const int64_t group = std::max(from.group, to.group);
  for (int64_t at = range.begin; at < range.end();) {
    ScaleCopy copy = inner;
    copy.from += from.offset(at);
    copy.to += to.offset(at);
    const int64_t left = range.end() - at;
    int64_t size = 1;
    for (; size < group && at % (2 * size) == 0 && 2 * size <= left; size *= 2)
      copy.add({2, from.offset(size), to.offset(size)});
    if (size == group && copy.add({left / group, from.offset(group), to.offset(group)}))
      size = round_down(left, group);
    copy_scales(copy, axes.first(axes.size() - 1), context);
    at += size;
  }
}

/// Zeroes the groups that the layout fills up with padding. Whole ones are long runs of bytes.
void clear_scale_padding(const MutableBlockView& view, const Context& context) {
  static constexpr uint8_t kZeros[512] = {};  // the largest group
  const Dims counts = block_counts(view);
  ScaleRange axes[kMaxRank];
  for (int i = 0; i < view.rank(); ++i) {
    const ScaleAxis to = scale_axis(view, i);
    axes[i] = {{0, round_up(counts[i], to.group)}, {0, to.group}, to};
  }
  for (int i = 0; i < view.rank(); ++i) {
    const int64_t group = axes[i].to.group;
    const int64_t whole = round_down(counts[i], group);
    if (whole == counts[i]) continue;
    axes[i].range = {whole, group};
    copy_scales({kZeros, static_cast<uint8_t*>(view.scales)}, std::span(axes, view.rank()),
                context);
    axes[i].range = {0, whole};
  }
}

void convert_unchecked(const BlockView& from, const MutableBlockView& to, const Context& context) {
  clear_scale_padding(to, context);
  ScaleCopy word{static_cast<const uint8_t*>(from.scales), static_cast<uint8_t*>(to.scales)};
  if (from.format == Format::hif4) {
    word.add({2, 1, 1});
    word.add({2, from.scale_half_stride, to.scale_half_stride});
  }
  const Dims counts = block_counts(from);
  ScaleRange axes[kMaxRank];
  for (int i = 0; i < from.rank(); ++i)
    axes[i] = {{0, counts[i]}, scale_axis(from, i), scale_axis(to, i)};
  copy_scales(word, std::span(axes, from.rank()), context);
}

}  // namespace

void convert_scales(const BlockView& from, const MutableBlockView& to,
                    const Context& caller_context) {
  const TracedCall call(caller_context, "convert_scales", from, to);
  const Context& context = call.context();
  const Footprint output = check_view(to, "to")[1];
  for (const Footprint& part : check_view(from, "from")) check_disjoint(output, part, "from");
  if (from.format != to.format || from.shape() != to.shape() || from.axis != to.axis) {
    fail("cannot convert {} of shape {} along axis {} to {} of shape {} along axis {}",
         name(from.format), to_string(from.shape()), from.axis, name(to.format),
         to_string(to.shape()), to.axis);
  }
  convert_unchecked(from, to, context);
}

BlockView with_scales(const BlockView& x, const BlockSpec& spec, void* scales,
                      const Context& context) {
  // convert_scales writes only the scales.
  MutableBlockView to(spec, const_cast<void*>(x.codes.data), scales);
  to.codes.strides = x.codes.strides;
  to.global_scale = as_mutable(x.global_scale);
  convert_scales(x, to, context);
  return to;
}

void with_plain_scales(const BlockView& blocks, Flow flow, const Context& context,
                       const std::function<void(const BlockView&)>& use) {
  if (blocks.layout == ScaleLayout::plain) return use(blocks);
  const Dims counts = block_counts(blocks);
  const int size = storage_bits(scale_dtype(blocks.format)) / 8;
  const std::shared_ptr<void> memory = allocate(element_count(counts) * size);
  MutableBlockView plain = as_mutable(blocks);
  plain.scales = memory.get();
  plain.layout = ScaleLayout::plain;
  plain.scale_strides = packed_like(blocks.codes.strides, DType::uint8, counts);
  for (int64_t& stride : plain.scale_strides) stride *= size;
  plain.scale_half_stride = 2;
  if (flow == Flow::decode) convert_unchecked(blocks, plain, context);
  use(plain);
  if (flow == Flow::encode) convert_unchecked(plain, as_mutable(blocks), context);
}

}  // namespace nibblas
