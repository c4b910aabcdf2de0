#include "quantize/scales.h"

#include <algorithm>

#include "core/check.h"
#include "core/index.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"

namespace nibblas {
namespace {

/// The scales from one position on, along one axis.
class ScaleLine {
 public:
  ScaleLine(const BlockView& view, const Dims& start, int axis)
      : axis_(scale_axis(view, axis)),
        base_(scale_offset(view, start) - axis_.offset(start[axis])) {}

  int64_t operator[](int64_t index) const { return base_ + axis_.offset(index); }

 private:
  ScaleAxis axis_;
  int64_t base_;
};

/// Calls visit(start, axis, indices) for lines that cover the box of `counts` scales from `corner`.
template <class Visit>
void for_each_line(const Dims& corner, const Dims& counts, const Context& context, Visit visit) {
  constexpr int64_t kPiece = 256;  // the cache lines of a strided piece are reused by the next line
  constexpr int64_t kLinesPerTask = 64;
  const int64_t total = element_count(counts);
  if (total == 0) return;
  const auto axis = static_cast<int>(
      counts.back() >= 32 ? counts.size() - 1 : std::ranges::max_element(counts) - counts.begin());
  Dims others = counts;
  others[axis] = 1;
  const Range lines{0, total / counts[axis]};
  const int64_t pieces = ceil_div(counts[axis], kPiece);
  const int workers = workers_for(static_cast<double>(total), context);
  parallel_for(
      ceil_div(lines.size, kLinesPerTask) * pieces, workers, context, [&](int64_t task, int) {
        const Range band = lines.piece(task / pieces, kLinesPerTask);
        for (int64_t line = band.begin; line < band.end(); ++line) {
          Dims start = position_of(line, others);
          for (int i = 0; i < start.size(); ++i) start[i] += corner[i];
          visit(start, axis, Range{corner[axis], counts[axis]}.piece(task % pieces, kPiece));
        }
      });
}

}  // namespace

void clear_scale_padding(const MutableBlockView& view, const Context& context) {
  if (view.layout == ScaleLayout::plain) return;
  const Dims counts = block_counts(view);
  Dims padded = counts;
  for (int axis = 0; axis < view.rank(); ++axis)
    padded[axis] = round_up(counts[axis], scale_axis(view, axis).group);
  for (int axis = 0; axis < view.rank(); ++axis) {
    Dims corner = Dims::filled(view.rank(), 0);
    Dims margin = padded;
    corner[axis] = counts[axis];
    margin[axis] -= counts[axis];
    for_each_line(corner, margin, context, [&](const Dims& start, int along, Range indices) {
      const ScaleLine line(view, start, along);
      for (int64_t i = indices.begin; i < indices.end(); ++i)
        static_cast<uint8_t*>(view.scales)[line[i]] = 0;
    });
  }
}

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
  clear_scale_padding(to, context);
  const Dims corner = Dims::filled(from.rank(), 0);
  for_each_line(corner, block_counts(from), context,
                [&](const Dims& start, int axis, Range indices) {
                  const auto* in = static_cast<const uint8_t*>(from.scales);
                  auto* out = static_cast<uint8_t*>(to.scales);
                  const ScaleLine source(from, start, axis);
                  const ScaleLine target(to, start, axis);
                  if (from.format != Format::hif4) {
                    for (int64_t i = indices.begin; i < indices.end(); ++i)
                      out[target[i]] = in[source[i]];
                    return;
                  }
                  for (int64_t i = indices.begin; i < indices.end(); ++i) {
                    store(out + target[i], load<uint16_t>(in + source[i]));
                    store(out + target[i] + to.scale_half_stride,
                          load<uint16_t>(in + source[i] + from.scale_half_stride));
                  }
                });
}

BlockView with_scales(const BlockView& x, const BlockSpec& spec, void* scales,
                      const Context& context) {
  // convert_scales writes only the scales.
  MutableBlockView to(spec, const_cast<void*>(x.codes.data), scales);
  to.codes.strides = x.codes.strides;
  const TensorView& global = x.global_scale;
  to.global_scale = {const_cast<void*>(global.data), global.dtype, global.shape, global.strides};
  convert_scales(x, to, context);
  return to;
}

}  // namespace nibblas
