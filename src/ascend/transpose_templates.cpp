#include "ascend/transpose_templates.h"

#include <algorithm>
#include <cmath>

#include "core/integer.h"

namespace nibblas::ascend {
namespace {

constexpr int64_t kUbBlockBytes = 32;

/// With no unit axes, and no two that are neighbours on both sides.
struct Reduced {
  Dims shape;
  Dims axes;
  int64_t element_bytes;

  int rank() const { return shape.size(); }
  /// The input axis that is `depth` places from the inside of the input or of the output.
  int inner_axis(bool of_output, int depth) const {
    return of_output ? static_cast<int>(axes[rank() - 1 - depth]) : rank() - 1 - depth;
  }
};

Reduced reduce(const Dims& shape, const Dims& axes, int64_t element_bytes) {
  Reduced reduced{shape, axes, element_bytes};
  const auto drop = [&](int place) {
    const int64_t axis = reduced.axes[place];
    reduced.shape = reduced.shape.without(static_cast<int>(axis));
    reduced.axes = reduced.axes.without(place);
    for (int64_t& other : reduced.axes) other -= other > axis ? 1 : 0;
  };
  for (int place = reduced.rank() - 1; place >= 0 && reduced.rank() > 1; --place) {
    if (reduced.shape[static_cast<int>(reduced.axes[place])] == 1) drop(place);
  }
  for (int place = reduced.rank() - 1; place > 0; --place) {
    const int axis = static_cast<int>(reduced.axes[place]);
    if (reduced.axes[place - 1] != axis - 1) continue;
    reduced.shape[axis - 1] *= reduced.shape[axis];
    drop(place);
  }
  return reduced;
}

int64_t square_root(int64_t value) { return static_cast<int64_t>(std::sqrt(value)); }

/// Each side takes up to three inner axes, and cuts the one that passes the root of the buffer.
/// This leaves out the operator's last corrections for alignment.
Dims gather_tile(const Reduced& tensor, int64_t capacity) {
  const int64_t root = round_down(square_root(capacity), kUbBlockBytes / tensor.element_bytes);
  Dims tile = Dims::filled(tensor.rank(), 1);
  int cut[2] = {};
  int64_t room[2] = {root, root};
  for (const int side : {0, 1}) {
    for (int depth = 0;; ++depth) {
      const int axis = cut[side] = tensor.inner_axis(side == 1, depth);
      if (depth == 2 || depth == tensor.rank() - 1 || tensor.shape[axis] > room[side]) break;
      tile[axis] = tensor.shape[axis];
      room[side] /= tensor.shape[axis];
    }
  }
  const bool is_cut_twice = cut[0] != cut[1] && tile[cut[0]] == 1 && tile[cut[1]] == 1;
  for (const int side : {0, 1}) {
    const int axis = cut[side];
    if (tile[axis] > 1) continue;
    const int64_t fit = is_cut_twice ? room[side] : capacity / element_count(tile);
    tile[axis] = std::clamp<int64_t>(fit, 1, tensor.shape[axis]);
  }
  return tile;
}

bool suits_gather(const Chip& chip, const Reduced& tensor) {
  // Two input buffers, two output buffers, and an index of 2 to 4 bytes for each element.
  const int64_t size = tensor.element_bytes;
  const Dims tile =
      gather_tile(tensor, chip.ub_bytes / (4 * size + std::clamp<int64_t>(size, 2, 4)));
  int64_t stride_bytes = size;
  int64_t tiles = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis > tensor.axes.back()) stride_bytes *= tile[axis];
    tiles *= ceil_div(tensor.shape[axis], tile[axis]);
  }
  const bool banks_conflict = ceil_div(stride_bytes, 8) % 2 == 0;
  return element_count(tile) * size >= 32768 && !banks_conflict && tiles >= chip.vector_cores / 2;
}

/// Whether the output needs a cut inside the axis where the input is cut. If `absorbs`, the first
/// input axis that passes the root of the buffer is still taken whole, if it fits at all.
bool cuts_twice(const Reduced& tensor, int64_t capacity, bool absorbs) {
  int64_t room = square_root(capacity);
  int64_t taken = 1;
  int input_cut = tensor.rank() - 1;
  for (; input_cut > 0; --input_cut) {
    const int64_t extent = tensor.shape[input_cut];
    if (extent > room) {
      if (!absorbs || extent > capacity / taken) break;
      absorbs = false;
      room = capacity / taken;
    }
    room /= extent;
    taken *= extent;
  }
  room = capacity / (taken * std::min(room, tensor.shape[input_cut]));
  for (int depth = 0;; ++depth) {
    const int axis = tensor.inner_axis(true, depth);
    if (axis == input_cut) return false;
    if (axis > input_cut) continue;
    if (tensor.shape[axis] > room) return true;
    room /= tensor.shape[axis];
  }
}

}  // namespace

TransposeTemplate choose_template(const Chip& chip, int bits, const Dims& shape, const Dims& axes) {
  Reduced tensor = reduce(shape, axes, ceil_div(bits, 8));
  const bool last_moves = tensor.axes.back() != tensor.rank() - 1;
  if (bits == 4) {
    if (last_moves) return {"B4_DOUBLE_SPLIT", 10009};
    tensor.shape.back() /= 2;
  }
  if (last_moves && suits_gather(chip, tensor)) return {"GATHER_TRANSPOSE", 10006};
  if (tensor.rank() == 1) return {"TENSOR_MOVE", 10000};
  if (element_count(tensor.shape) * tensor.element_bytes < 4'000'000) return {"SMALL_SHAPE", 10001};
  if (!last_moves && tensor.shape.back() >= 32) return {"N_LAST_TRANSPOSE", 10004};
  if (tensor.rank() > 5) return {"BIG_DIM", 10005};

  const int buffers = chip.generation == Generation::ascend960 ? 2 : 1;
  const int64_t capacity = chip.ub_bytes / buffers / tensor.element_bytes;
  if (cuts_twice(tensor, capacity, false) && cuts_twice(tensor, capacity, true)) {
    return {"CUT_TWICE", 10003};
  }
  return {"CUT_ONCE", 10002};
}

}  // namespace nibblas::ascend
