#include "permute/plan.h"

#include <algorithm>
#include <cstdlib>

#include "core/memory.h"

namespace nibblas {
namespace {

/// Up to this many elements, setting up tiles costs more than it saves.
constexpr int64_t kSmallCount = 128;
/// Rows this long are streamed as they are. Shorter ones are staged, to fill whole cache lines.
constexpr int64_t kLongRow = 1024;
/// What a tile writes, and the least it reads, without a jump. Scattered streaming stores are
/// the slower of the two, since nothing can prefetch for them.
constexpr int64_t kWriteRun = 512;
constexpr int64_t kReadRun = 256;
/// Two tiles share the level 2 cache: one being moved, and one being prefetched.
constexpr int64_t kTileBytes = 64 << 10;
/// A tile of fewer elements is not worth gathering. One with as many each way beats shuffles.
constexpr int64_t kLeastGather = 32;
/// A piece of the strategies that have no tiles. It fits a level 1 cache.
constexpr int64_t kPieceBytes = 8 << 10;

/// How many elements fill `bytes`.
int64_t elements_in(int64_t bytes, const MovePlan& plan) {
  return plan.in_nibbles ? 2 * bytes : std::max<int64_t>(bytes / plan.element, 1);
}

/// The axis outside both groups that moves least in the input without standing still, or `rank`.
int nearest_in_input(const MovePlan& plan) {
  int nearest = plan.rank;
  for (int i = plan.along.rank + plan.across.rank; i < plan.rank; ++i) {
    const int64_t stride = std::abs(plan.axes[i].from);
    if (stride == 0) continue;
    if (nearest == plan.rank || stride < std::abs(plan.axes[nearest].from)) nearest = i;
  }
  return nearest;
}

/// Moves one of the rest to the end of a group. The others keep their order.
void join(int axis, AxisGroup& group, MovePlan& plan) {
  const int place = plan.along.rank + (&group == &plan.across ? plan.across.rank : 0);
  const Axis joining = plan.axes[axis];
  std::copy_backward(plan.axes + place, plan.axes + axis, plan.axes + axis + 1);
  plan.axes[place] = joining;
  ++group.rank;
  group.extent *= joining.extent;
}

/// Adds the axis that continues a group on `side` without a gap, if there is one.
bool extend(AxisGroup& group, const Axis& first, int64_t Axis::* side, MovePlan& plan) {
  for (int i = plan.along.rank + plan.across.rank; group.rank > 0 && i < plan.rank; ++i) {
    if (plan.axes[i].*side != group.extent * (first.*side)) continue;
    join(i, group, plan);
    return true;
  }
  return false;
}

/// Takes the axis that lies inside `axis` in the input as `across`, if there is one.
bool join_inner_input_axis(const Axis& axis, MovePlan& plan) {
  const int nearest = nearest_in_input(plan);
  if (nearest == plan.rank) return false;
  if (axis.from != 0 && std::abs(plan.axes[nearest].from) >= std::abs(axis.from)) return false;
  join(nearest, plan.across, plan);
  return true;
}

void ungroup(MovePlan& plan) {
  plan.along = plan.across = {};
  std::ranges::sort(std::span(plan.axes, plan.rank), {}, &Axis::to);
}

/// Grows both groups as far as they go. An axis that continues both goes where it is needed more.
void group_for_tiles(MovePlan& plan) {
  constexpr int kOutputWeight = 4;  // short writes cost more than short reads
  join(0, plan.along, plan);
  join_inner_input_axis(plan.axes[0], plan);
  const auto extend_along = [&] { return extend(plan.along, plan.first_along(), &Axis::to, plan); };
  const auto extend_across = [&] {
    return extend(plan.across, plan.first_across(), &Axis::from, plan);
  };
  while (plan.along.extent <= plan.across.extent * kOutputWeight
             ? extend_along() || extend_across()
             : extend_across() || extend_along()) {
  }
}

bool fits_registers(const MovePlan& plan) {
  const bool is_lane = plan.in_nibbles ? plan.pairs_along(0, &Axis::to) &&
                                             plan.pairs_along(plan.along.rank, &Axis::from) &&
                                             (plan.padded || plan.along.extent % 2 == 0)
                                       : !plan.padded && 8 % plan.element == 0;
  return is_lane && plan.first_across().from == plan.element &&
         std::min(plan.along.extent, plan.across.extent) >= elements_in(kShuffleBytes, plan);
}

/// Leaves a group whole if it is not much longer than `step`.
void cut_near(int64_t step, int64_t most, AxisGroup& group) {
  group.cut(group.extent <= std::min(2 * step, most) ? group.extent : step);
}

void plan_tiles(PermuteStrategy strategy, MovePlan& plan) {
  plan.strategy = strategy;
  plan.streams &= plan.first_along().to == plan.element;
  plan.strip = std::min(std::max<int64_t>(elements_in(kCacheLine, plan), 4), plan.across.extent);

  // The limit leaves room for a longer last range, or for the rows that finish a cache line.
  const int64_t most_rows =
      std::min<int64_t>(elements_in(kStagingBytes * 2 / 3, plan) / plan.strip, kMaxTileRows / 2);
  // A tile that is short one way is made longer the other way.
  const int64_t area = elements_in(kTileBytes, plan);
  const int64_t rows =
      std::max({elements_in(kWriteRun, plan), area / plan.across.extent, int64_t{16}});
  cut_near(round_down(std::min(rows, most_rows), elements_in(kCacheLine, plan)), most_rows,
           plan.along);
  const int64_t columns = std::max(elements_in(kReadRun, plan), area / plan.along.step);
  cut_near(round_up(columns, plan.strip), INT64_MAX, plan.across);
}

bool try_shuffles(MovePlan& plan) {
  const int cell_rank = build_shuffle_table(plan, plan.shuffle);
  if (cell_rank < 0) return false;
  plan.strategy = PermuteStrategy::shuffle;
  for (int i = 0; i <= cell_rank; ++i) join(i, plan.along, plan);
  const Axis& repeated = plan.axes[cell_rank];
  const int64_t cell = plan.along.extent / repeated.extent;
  plan.streams &= repeated.to == cell * plan.element;
  plan.along.cut(cell *
                 round_up(elements_in(kPieceBytes / 2, plan) / cell, 4 * plan.shuffle.cells));
  join_inner_input_axis(repeated, plan);
  plan.across.cut(elements_in(kCacheLine, plan));  // what shares the input's lines stays together
  return true;
}

void plan_rows(MovePlan& plan) {
  constexpr int64_t kLongestRun = 64 << 10;
  plan.strategy = plan.rank == 0 ? PermuteStrategy::copy : PermuteStrategy::rows;
  plan.along.extent = plan.element;
  plan.along.cut(kLongestRun);
  if (plan.rank == 0) return;
  join(0, plan.across, plan);
  plan.across.cut(elements_in(kLongestRun, plan));
}

void plan_elements(MovePlan& plan) {
  plan.strategy = PermuteStrategy::elements;
  plan.streams = false;
  plan.is_parallel = !plan.in_nibbles || plan.pairs_along(0, &Axis::to);
  if (plan.rank == 0) return;
  join(0, plan.along, plan);
  if (!join_inner_input_axis(plan.axes[0], plan) && plan.rank > 1) join(1, plan.across, plan);
  const int64_t area = elements_in(kPieceBytes, plan);
  plan.along.cut(round_up(std::max<int64_t>(area / plan.across.extent, 64), 2));
  plan.across.cut(std::max<int64_t>(area / std::min(plan.along.step, plan.along.extent), 1));
}

void choose_strategy(MovePlan& plan) {
  if (!plan.in_nibbles &&
      (plan.rank == 0 || plan.element >= (plan.streams ? kLongRow : kCacheLine))) {
    return plan_rows(plan);
  }
  if (plan.elements() <= kSmallCount) return plan_elements(plan);

  // A tile of a few vectors does not repay its own bookkeeping.
  group_for_tiles(plan);
  const int64_t area = plan.along.extent * plan.across.extent;
  const bool in_registers = fits_registers(plan);
  if (in_registers && area > elements_in(kMaxCellBytes, plan)) {
    return plan_tiles(PermuteStrategy::transpose, plan);
  }
  const bool gathers = !plan.in_nibbles && area >= kLeastGather &&
                       (plan.across.extent >= 4 || (plan.streams && plan.element >= 16));
  if (gathers && !in_registers && std::min(plan.along.extent, plan.across.extent) >= kLeastGather) {
    return plan_tiles(PermuteStrategy::gather, plan);
  }
  ungroup(plan);
  if (try_shuffles(plan)) return;
  if (!in_registers && !gathers) return plan_elements(plan);
  group_for_tiles(plan);
  plan_tiles(in_registers ? PermuteStrategy::transpose : PermuteStrategy::gather, plan);
}

}  // namespace

MovePlan::MovePlan(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
                   int64_t streaming_bytes) {
  simplify(bits, shape, from_strides, to_strides, *this);
  streams = bytes() >= streaming_bytes;
  choose_strategy(*this);
  pieces = along.pieces * across.pieces;
  for (const Axis& axis : rest_axes()) pieces *= axis.extent;
}

}  // namespace nibblas
