#include "quantize/staging.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "core/index.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "permute/move.h"
#include "quantize/tiles.h"

namespace nibblas {
namespace {

/// A box has from this many elements to about twice as many.
constexpr int64_t kBoxElements = 32 << 10;
/// Under this, setting a box up costs more than it saves.
constexpr int64_t kLeastStaged = 2048;
/// Stacked rows are an odd multiple of this many elements apart.
constexpr int64_t kSkew = 128;

/// The axes from the innermost out. Those that stand still come last.
Dims inside_out(const Dims& strides) {
  const auto key = [&](int axis) {
    return std::pair(static_cast<uint64_t>(std::abs(strides[axis])) - 1, -axis);
  };
  const auto axes = std::views::iota(0, strides.size());
  Dims order = strides;
  for (const int axis : axes)
    order[static_cast<int>(
        std::ranges::count_if(axes, [&](int i) { return key(i) < key(axis); }))] = axis;
  return order;
}

/// Grows a box until `run` of its elements lie together under these strides, or all do.
void lengthen(const Part& whole, const Dims& strides, int64_t run, Dims& box) {
  for (const int64_t index : inside_out(strides)) {
    const int axis = static_cast<int>(index);
    const int64_t extent = whole.dense.shape[axis];
    const bool blocked = whole.has_scales() && axis == whole.blocks.axis;
    // Equal pieces leave no sliver, and even ones start on a byte.
    const int64_t size = ceil_div(extent, std::max<int64_t>(extent / run, 1));
    const int64_t unit = blocked ? block_size(whole.blocks.format) : size >= 64 ? 32 : 2;
    box[axis] = std::max(box[axis], std::min(round_up(size, unit), extent));
    run = ceil_div(run, box[axis]);
    if (run == 1 || box[axis] < extent) return;
  }
}

/// Values are wider than codes, so they get the longer runs.
Dims box_shape(const Part& whole) {
  const Dims& shape = whole.dense.shape;
  Dims box = Dims::filled(shape.size(), 1);
  if (whole.has_scales()) {
    const int axis = whole.blocks.axis;
    box[axis] = std::min<int64_t>(shape[axis], block_size(whole.blocks.format));
  }
  lengthen(whole, whole.blocks.codes.strides, 16, box);
  for (int64_t run = 16; box != shape && element_count(box) < kBoxElements; run *= 2) {
    lengthen(whole, whole.blocks.codes.strides, run, box);
    if (element_count(box) < kBoxElements) lengthen(whole, whole.dense.strides, 4 * run, box);
  }
  return box;
}

/// Keeps a range of one axis. It starts on a block, and on a byte of the codes.
void narrow(int axis, Range range, Part& part) {
  const auto cut = [&](MutableTensorView& view) {
    view.data = element_address(view, range.begin * view.strides[axis]);
    view.shape[axis] = range.size;
  };
  MutableBlockView& blocks = part.blocks;
  cut(part.dense);
  cut(blocks.codes);
  if (!part.has_scales()) return;
  const int64_t first = range.begin / (axis == blocks.axis ? block_size(blocks.format) : 1);
  blocks.scales = static_cast<uint8_t*>(blocks.scales) + first * blocks.scale_strides[axis];
  if (blocks.global_scale.data != nullptr && blocks.global_scale.shape[axis] > 1)
    cut(blocks.global_scale);
}

/// The same elements, with an axis that counts blocks of `length`, and a last one within them.
Part split_blocks(Part part, int64_t length) {
  MutableBlockView& blocks = part.blocks;
  const int axis = std::exchange(blocks.axis, blocks.rank());
  for (MutableTensorView* view : {&part.dense, &blocks.codes}) {
    view->shape.push_back(length);
    view->strides.push_back(view->strides[axis]);
    view->shape[axis] /= length;
    view->strides[axis] *= block_size(blocks.format);
  }
  blocks.scale_strides.push_back(0);
  blocks.global_scale.shape.push_back(1);
  blocks.global_scale.strides.push_back(0);
  return part;
}

/// What passes through buffers, and strides whose order the buffers' axes have.
struct Staged {
  Dims like;
  bool has_values;
  /// Whether the last axis counts rows, which must not crowd into a few cache sets.
  bool is_stacked = false;
};

/// The box as its tiles see it.
Part in_buffers(Part box, const Staged& staged, uint8_t* values, uint8_t* codes) {
  const auto place = [&](MutableTensorView& view, uint8_t* buffer) {
    view = {buffer, view.dtype, view.shape, packed_like(staged.like, view.dtype, view.shape)};
    if (staged.is_stacked) view.strides.back() = round_up(view.strides.back(), kSkew) | kSkew;
  };
  if (staged.has_values) place(box.dense, values);
  place(box.blocks.codes, codes);
  return box;
}

/// Copies between boxes and a buffer. Most boxes have one shape, so they share a plan.
class BoxCopier {
 public:
  void copy(const TensorView& from, const MutableTensorView& to, bool streams,
            const Context& context) {
    if (from.data == to.data) return;
    if (!plan_ || shape_ != to.shape) {
      shape_ = to.shape;
      plan_.emplace(storage_bits(to.dtype), to.shape, from.strides, to.strides,
                    streams ? 0 : kStreamingBytes);
    }
    move(*plan_, from.data, to.data, context);
  }

 private:
  Dims shape_;
  std::optional<MovePlan> plan_;
};

/// The boxes of a part, numbered in the order of its values.
class Boxes {
 public:
  Boxes(const Part& whole, const Staged& staged, Flow flow, const Context& context)
      : whole_(whole),
        staged_(staged),
        flow_(flow),
        alone_{.threads = 1, .isa = context.resolved_isa()},
        size_(box_shape(whole)),
        order_(inside_out(whole.dense.strides)),
        value_bytes_(staged.has_values ? room_for(whole.dense.dtype) : 0) {}

  int64_t count() const {
    int64_t count = 1;
    for (int axis = 0; axis < size_.size(); ++axis) count *= pieces(axis);
    return count;
  }

  int64_t buffer_bytes() const { return value_bytes_ + room_for(whole_.blocks.codes.dtype); }

  void run(Range numbers, uint8_t* buffer, const PartVisitor& visit) const {
    BoxCopier values;
    BoxCopier codes;
    Part next = box(numbers.begin);
    for (int64_t number = numbers.begin; number < numbers.end(); ++number) {
      const Part now = std::exchange(next, box(number + 1));
      Part buffered = in_buffers(now, staged_, buffer, buffer + value_bytes_);
      buffered.streams &= flow_ == Flow::decode && !staged_.has_values;
      if (flow_ == Flow::encode) {
        if (staged_.has_values && lies_together(next.dense)) buffered.upcoming = next.dense.data;
        values.copy(now.dense, buffered.dense, false, alone_);
        visit(buffered, alone_);
        codes.copy(buffered.blocks.codes, now.blocks.codes, now.streams, alone_);
      } else {
        if (lies_together(next.blocks.codes)) buffered.upcoming = next.blocks.codes.data;
        codes.copy(now.blocks.codes, buffered.blocks.codes, false, alone_);
        visit(buffered, alone_);
        values.copy(buffered.dense, now.dense, now.streams, alone_);
      }
    }
  }

 private:
  static bool lies_together(const TensorView& view) {
    return offset_of(view.shape, view.strides) -
               std::accumulate(view.strides.begin(), view.strides.end(), int64_t{0}) <
           2 * element_count(view.shape);
  }

  int64_t pieces(int axis) const { return ceil_div(whole_.dense.shape[axis], size_[axis]); }

  /// A padded nibble takes at most a byte.
  int64_t room_for(DType dtype) const {
    const int64_t skew = staged_.is_stacked ? 2 * kSkew * size_.back() : 0;
    return round_up((element_count(size_) + skew) * ceil_div(storage_bits(dtype), 8), kCacheLine);
  }

  /// The first follows the last.
  Part box(int64_t number) const {
    Part box = whole_;
    for (const int64_t index : order_) {
      const int axis = static_cast<int>(index);
      const Range all{0, whole_.dense.shape[axis]};
      narrow(axis, all.piece(number % pieces(axis), size_[axis]), box);
      number /= pieces(axis);
    }
    return box;
  }

  const Part& whole_;
  const Staged& staged_;
  Flow flow_;
  Context alone_;
  Dims size_;
  Dims order_;
  int64_t value_bytes_;
};

void run_boxes(const Part& whole, const Staged& staged, Flow flow, const Context& context,
               const PartVisitor& visit) {
  const Boxes boxes(whole, staged, flow, context);
  const Range all{0, boxes.count()};
  const int workers =
      workers_for(0.5 * static_cast<double>(element_count(whole.dense.shape)), context);
  const int64_t bytes = boxes.buffer_bytes();
  const std::shared_ptr<void> memory = allocate(workers * bytes);
  const int64_t per_task = std::min<int64_t>(ceil_div(all.size, int64_t{2} * workers), 64);
  parallel_for(ceil_div(all.size, per_task), workers, context, [&](int64_t task, int worker) {
    boxes.run(all.piece(task, per_task), static_cast<uint8_t*>(memory.get()) + worker * bytes,
              visit);
  });
}

/// Whether tiles could use the values where they lie, if only the codes followed them.
bool values_can_stay(Part part) {
  const Dims size = box_shape(part);
  for (int axis = 0; axis < size.size(); ++axis) narrow(axis, {0, size[axis]}, part);
  return TileGrid(in_buffers(part, {part.dense.strides, false}, nullptr, nullptr)).suits_kernels();
}

/// Whether to lay all blocks side by side. That moves whole rows if blocks already run down, and
/// pads no short block.
bool stacks_blocks(const Part& whole) {
  if (!whole.has_scales() || whole.dense.rank() == kMaxRank) return false;
  if (2 * whole.dense.shape[whole.blocks.axis] < block_size(whole.blocks.format)) return true;
  const TileGrid grid(whole);
  const int64_t row_bits = grid.columns().extent * storage_bits(whole.blocks.codes.dtype);
  return grid.rows().blocked && grid.columns().extent >= 8 && row_bits % 8 == 0;
}

/// The order of the scales, and then the axis within blocks, even where scales stand still.
Dims stacked_like(const Part& split) {
  Dims like = split.blocks.scale_strides;
  for (int64_t& stride : like) stride = std::abs(stride) + 1;
  like.back() = 0;
  return like;
}

void run_stacked(const Part& whole, Flow flow, const Context& context, const PartVisitor& visit) {
  const int axis = whole.blocks.axis;
  const int64_t block = block_size(whole.blocks.format);
  const int64_t extent = whole.dense.shape[axis];
  const int64_t full = round_down(extent, block);
  for (const Range range : {Range{0, full}, Range{full, extent - full}}) {
    if (range.size == 0) continue;
    Part part = whole;
    narrow(axis, range, part);
    part = split_blocks(part, std::min(range.size, block));
    run_boxes(part, {stacked_like(part), true, true}, flow, context, visit);
  }
}

}  // namespace

Dims packed_like(const Dims& strides, DType dtype, const Dims& shape) {
  Dims packed = shape;
  int64_t stride = 1;
  for (const int64_t index : inside_out(strides)) {
    const int axis = static_cast<int>(index);
    packed[axis] = stride;
    stride *= shape[axis];
    if (storage_bits(dtype) == 4 && stride > 1) stride = round_up(stride, 2);
  }
  return packed;
}

bool needs_staging(const Part& whole) {
  if (element_count(whole.dense.shape) < kLeastStaged || TileGrid(whole).suits_kernels())
    return false;
  // Boxes must start on bytes.
  const TensorView codes = whole.blocks.codes;
  for (int axis = 0; storage_bits(codes.dtype) == 4 && axis < codes.rank(); ++axis) {
    if (codes.shape[axis] > 1 && codes.strides[axis] != 1 && codes.strides[axis] % 2 != 0)
      return false;
  }
  return true;
}

void for_each_part(const Part& whole, Flow flow, const Context& context, const PartVisitor& visit) {
  if (!needs_staging(whole)) return visit(whole, context);
  const Dims& shape = whole.dense.shape;
  if (values_can_stay(whole))
    return run_boxes(whole, {whole.dense.strides, false}, flow, context, visit);
  if (stacks_blocks(whole)) return run_stacked(whole, flow, context, visit);
  // The blocked axis goes innermost. A cast is one run, whichever that is.
  Dims like = packed_like(whole.blocks.codes.strides, DType::uint8, shape);
  for (int axis = 0; whole.has_scales() && axis < shape.size(); ++axis)
    like[axis] = axis == whole.blocks.axis ? 1 : 2 * like[axis];
  run_boxes(whole, {like, true}, flow, context, visit);
}

}  // namespace nibblas
