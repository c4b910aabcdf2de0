// Chooses a kernel for a strided copy, once the CPU's planner has simplified it.

#include "cuda/copy.h"

#include "cuda/kernels/transpose.h"
#include "cuda/launch.h"
#include "formats/block_views.h"
#include "nibblas/permute.h"

namespace nibblas::cuda {
namespace {

/// With a shorter side, most of a tile's threads would idle.
constexpr int64_t kShortestTransposed = 16;

/// The axis along which the input is contiguous, if tiles suit this copy. Otherwise 0.
int transposed_axis(const StridedCopy& plan) {
  const bool fits_cell = plan.element <= 8 && std::has_single_bit<uint64_t>(plan.element);
  if (plan.rank < 2 || plan.axes[0].extent < kShortestTransposed) return 0;
  if (plan.in_nibbles ? !plan.writes_whole_bytes()
                      : !fits_cell || plan.padded || plan.axes[0].to != plan.element)
    return 0;
  for (int i = 1; i < plan.rank; ++i) {
    const bool contiguous =
        plan.in_nibbles ? plan.pairs_along(i, &Axis::from) : plan.axes[i].from == plan.element;
    if (contiguous && plan.axes[i].extent >= kShortestTransposed) return i;
  }
  return 0;
}

template <int kBits>
void transpose(const StridedCopy& plan, int axis, const uint8_t* from, uint8_t* to, Stream stream) {
  Transpose<kBits> kernel{};
  kernel.height = plan.axes[0].extent;
  kernel.width = plan.axes[axis].extent;
  kernel.from_pitch = plan.in_bytes(plan.axes[0].from);
  kernel.to_pitch = plan.in_bytes(plan.axes[axis].to);
  kernel.from = from + plan.in_bytes(plan.from_origin);
  kernel.to = to + plan.in_bytes(plan.to_origin);
  int64_t tiles = ceil_div(kernel.height, kernel.kSide) * ceil_div(kernel.width, kernel.kSide);
  for (int i = 1; i < plan.rank; ++i) {
    if (i == axis) continue;
    const auto& [extent, from_stride, to_stride] = plan.axes[i];
    kernel.matrices.push({extent, plan.in_bytes(from_stride), plan.in_bytes(to_stride)});
    tiles *= extent;
  }
  launch(kernel, tiles, stream);
}

void gather_nibbles(const StridedCopy& plan, const uint8_t* from, uint8_t* to, Stream stream) {
  GatherNibbles kernel{};
  for (int i = 0; i < plan.rank; ++i) kernel.axes.push(plan.axes[i]);
  if (plan.rank == 0) kernel.axes.push(kUnitAxis);
  kernel.count = plan.elements();
  kernel.padded = plan.padded;
  kernel.origin = {plan.from_origin, plan.to_origin};
  kernel.from = from;
  kernel.to = to;
  for (; kernel.half < 2; ++kernel.half) launch_threads(kernel, kernel.count, stream);
}

void gather(const StridedCopy& plan, const uint8_t* from, uint8_t* to, Stream stream) {
  Gather kernel{};
  kernel.from = from + plan.from_origin;
  kernel.to = to + plan.to_origin;
  kernel.padded = plan.padded;
  int64_t all = (plan.padded ? 1 : kAlignment) | plan.element |
                reinterpret_cast<intptr_t>(kernel.from) | reinterpret_cast<intptr_t>(kernel.to);
  for (int i = 0; i < plan.rank; ++i) all |= plan.axes[i].from | plan.axes[i].to;
  kernel.unit = static_cast<int>(all & -all);
  kernel.axes.push({plan.element / kernel.unit, kernel.unit, kernel.unit});
  for (int i = 0; i < plan.rank; ++i) kernel.axes.push(plan.axes[i]);
  kernel.count = plan.bytes() / kernel.unit;
  launch_threads(kernel, kernel.count, stream);
}

/// It writes only the padding, until it is given a source. Its axes are those of `to`, reversed.
GatherScales scales_kernel(const MutableBlockView& to) {
  GatherScales kernel{};
  const Dims counts = block_counts(to);
  kernel.count = 1;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    const ScaleAxis target = scale_axis(to, axis);
    const int64_t padded = round_up(counts[axis], target.group);
    kernel.axes[kernel.rank++] = {padded, counts[axis], {}, target};
    kernel.count *= padded;
  }
  kernel.dtype = scale_dtype(to.format);
  kernel.to = bytes_of(to.scales);
  kernel.to_half_stride = to.scale_half_stride;
  return kernel;
}

}  // namespace

void copy_bits(const TensorView& from, const MutableTensorView& to, Stream stream,
               bool from_high_nibble) {
  if (element_count(to.shape) == 0) return;
  StridedCopy plan;
  plan.from_origin = from_high_nibble ? 1 : 0;
  simplify(storage_bits(to.dtype), to.shape, from.strides, to.strides, plan);
  const uint8_t* source = bytes_of(from.data);
  uint8_t* target = bytes_of(to.data);
  const int axis = transposed_axis(plan);
  if (axis == 0) return (plan.in_nibbles ? gather_nibbles : gather)(plan, source, target, stream);
  switch (plan.lane_bits()) {
    case 4: return transpose<4>(plan, axis, source, target, stream);
    case 8: return transpose<8>(plan, axis, source, target, stream);
    case 16: return transpose<16>(plan, axis, source, target, stream);
    case 32: return transpose<32>(plan, axis, source, target, stream);
    default: return transpose<64>(plan, axis, source, target, stream);
  }
}

void copy_scales(const BlockView& from, const Dims& axes, const MutableBlockView& to,
                 Stream stream) {
  const bool plain = from.layout == ScaleLayout::plain && to.layout == ScaleLayout::plain;
  if (plain && to.format != Format::hif4) {
    const Dims counts = block_counts(to);
    return copy_bits({from.scales, DType::uint8, counts, permuted_shape(from.scale_strides, axes)},
                     {to.scales, DType::uint8, counts, to.scale_strides}, stream);
  }
  GatherScales kernel = scales_kernel(to);
  for (int i = 0; i < to.rank(); ++i)
    kernel.axes[to.rank() - 1 - i].from = scale_axis(from, normalize_axis(axes[i], to.rank()));
  kernel.from = bytes_of(from.scales);
  kernel.from_half_stride = from.scale_half_stride;
  launch_threads(kernel, kernel.count, stream);
}

void clear_scale_padding(const MutableBlockView& view, Stream stream) {
  const GatherScales kernel = scales_kernel(view);
  if (kernel.count > element_count(block_counts(view)))
    launch_threads(kernel, kernel.count, stream);
}

}  // namespace nibblas::cuda
