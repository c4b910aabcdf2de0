#include "permute/plan.h"

#include <algorithm>
#include <cstdlib>

#include "core/memory.h"
#include "permute/tiling.h"

namespace nibblas {
namespace {

/// Up to this many elements, setting up tiles costs more than it saves.
constexpr int64_t kSmallCount = 32;
/// Rows this long are copied as they are: through the cache, and past it. Shorter ones are
/// gathered.
constexpr int64_t kLongRow = 256;
constexpr int64_t kLongStreamedRow = 3072;

/// The axis outside the groups that moves least in the input without standing still, or `rank`.
int nearest_in_input(const MovePlan& plan) {
  int nearest = plan.rank;
  for (int i = plan.grouped_rank(); i < plan.rank; ++i) {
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
  const bool fills = plan.in_nibbles && group.rank == 1 && first.*side == 1 &&
                     first.extent % 2 != 0 && first.extent < kLongestFilledRow &&
                     (side == &Axis::from || plan.padded);
  for (int i = plan.grouped_rank(); group.rank > 0 && i < plan.rank; ++i) {
    if (plan.axes[i].*side != (group.extent + (fills ? 1 : 0)) * (first.*side)) continue;
    if (fills) {
      group.has_filler = true;
      group.extent = ++plan.axes[&first - plan.axes].extent;
    }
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
  if (plan.along.has_filler) --plan.axes[0].extent;
  if (plan.across.has_filler) --plan.axes[plan.along.rank].extent;
  plan.along = plan.across = {};
  std::ranges::sort(std::span(plan.axes, plan.rank), {}, &Axis::to);
}

/// Grows both groups as far as they go. An axis that continues both goes where it is needed more.
/// `along` first grows to `least` elements, even by the input's inner axes, and stops at `enough`.
void group_for_tiles(MovePlan& plan, int64_t least = 1, int64_t enough = INT64_MAX) {
  constexpr int kOutputWeight = 4;  // short writes cost more than short reads
  const auto extend_along = [&] {
    return plan.along.extent < enough && extend(plan.along, plan.first_along(), &Axis::to, plan);
  };
  const auto extend_across = [&] {
    return extend(plan.across, plan.first_across(), &Axis::from, plan);
  };
  join(0, plan.along, plan);
  while (plan.along.extent < least && extend_along()) {
  }
  join_inner_input_axis(plan.axes[0], plan);
  while (plan.along.extent <= plan.across.extent * kOutputWeight
             ? extend_along() || extend_across()
             : extend_across() || extend_along()) {
  }
}

/// Whether a tile can be transposed in registers, and fills enough of them to beat a gather.
bool suits_registers(const MovePlan& plan) {
  if (plan.first_across().from != plan.element || plan.first_along().to != plan.element) {
    return false;
  }
  if (plan.in_nibbles) {
    return plan.writes_whole_bytes() && plan.pairs_along(plan.along.rank, &Axis::from);
  }
  const int64_t side = plan.elements_in(kShuffleBytes);
  return 8 % plan.element == 0 && plan.along.extent * plan.across.extent >= 16 &&
         std::min(plan.along.extent, side) * std::min(plan.across.extent, side) >= 2 * side;
}

/// Shuffles cost in proportion to the shorter side, and do not mind how small a tile is.
bool beats_shuffles(const MovePlan& plan, bool transposes) {
  const int64_t shorter = std::min(plan.along.extent, plan.across.extent);
  if (!transposes) return shorter >= 32 && !plan.in_nibbles;
  const int64_t least = plan.in_nibbles ? kMaxWindows + 1 : plan.element == 4 ? 4 : 6;
  return shorter >= least && plan.bytes_of(plan.along.extent * plan.across.extent) > kMaxCellBytes;
}

bool try_shuffles(int64_t least_periods, MovePlan& plan) {
  const int cell_rank = build_shuffle_table(plan, least_periods, plan.shuffle);
  if (cell_rank < 0) return false;
  plan.strategy = PermuteStrategy::shuffle;
  for (int i = 0; i <= cell_rank; ++i) join(i, plan.along, plan);
  const Axis& repeated = plan.axes[cell_rank];
  const ShuffleTable& table = plan.shuffle;
  plan.streams &= repeated.to * table.cells == plan.in_units(table.bytes);
  const int64_t periods = round_up(kPieceBytes / 2 / table.bytes, 4);
  plan.along.cut(plan.along.extent / repeated.extent * table.cells * periods);
  join_inner_input_axis(repeated, plan);
  plan.across.cut(plan.elements_in(kCacheLine));  // what shares the input's lines stays together
  return true;
}

void plan_rows(MovePlan& plan) {
  constexpr int64_t kLongestRun = 2 * kPieceBytes;
  plan.strategy = plan.rank == 0 ? PermuteStrategy::copy : PermuteStrategy::rows;
  plan.along.extent = plan.element;
  plan.along.cut(kLongestRun);
  if (plan.rank == 0) return;
  join(0, plan.across, plan);
  plan.across.cut(plan.elements_in(kLongestRun));
}

void plan_elements(MovePlan& plan) {
  plan.strategy = PermuteStrategy::elements;
  plan.streams = false;
  plan.is_parallel = !plan.in_nibbles || plan.pairs_along(0, &Axis::to);
  if (plan.rank == 0) return;
  join(0, plan.along, plan);
  if (!join_inner_input_axis(plan.axes[0], plan) && plan.rank > 1) join(1, plan.across, plan);
  const int64_t area = plan.elements_in(kPieceBytes);
  plan.along.cut(round_up(std::max<int64_t>(area / plan.across.extent, 64), 2));
  plan.across.cut(std::max<int64_t>(area / std::min(plan.along.step, plan.along.extent), 1));
}

void plan_gather(MovePlan& plan) {
  // In cache, a short `along` makes a table of offsets that all tiles share.
  const int64_t least = std::min<int64_t>(plan.elements_in(int64_t{2} * kCacheLine), 16);
  group_for_tiles(plan, least, plan.streams ? INT64_MAX : 64);
  plan_tiles(PermuteStrategy::gather, plan);
}

/// Input rows of one nibble have lost their axis. With it, and a filler, they may make tiles.
bool try_rows_of_one(MovePlan& plan) {
  if (plan.rank == kMaxRank) return false;
  MovePlan trial = plan;
  trial.axes[trial.rank++] = {1, 1, 0};
  group_for_tiles(trial);
  if (!trial.across.has_filler || !suits_registers(trial)) return false;
  plan = trial;
  plan_tiles(PermuteStrategy::transpose, plan);
  return true;
}

void choose_strategy(MovePlan& plan) {
  const int64_t long_row = plan.streams ? kLongStreamedRow : kLongRow;
  if (!plan.in_nibbles && (plan.rank == 0 || plan.element >= long_row)) return plan_rows(plan);
  if (plan.elements() <= kSmallCount) return plan_elements(plan);
  if (plan.axes[0].extent == 1) plan.axes[0].from = 0;  // it must not pass for the input's rows

  group_for_tiles(plan);
  const bool transposes = suits_registers(plan);
  const bool tiles_win = beats_shuffles(plan, transposes);
  if (tiles_win && transposes) return plan_tiles(PermuteStrategy::transpose, plan);
  ungroup(plan);
  // The slower the other way is, the shorter a run of shuffles may be.
  if (!tiles_win && try_shuffles(transposes || plan.element > 2 ? 4 : 2, plan)) return;
  if (!transposes && !plan.in_nibbles) return plan_gather(plan);
  if (!transposes) return try_rows_of_one(plan) ? void() : plan_elements(plan);
  group_for_tiles(plan);
  plan_tiles(PermuteStrategy::transpose, plan);
}

}  // namespace

MovePlan::MovePlan(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
                   int64_t streaming_bytes) {
  simplify(bits, shape, from_strides, to_strides, *this);
  input_bytes = input_end();
  // A plain copy makes the best use of a cache, so it stays there for longer.
  streams = bytes() >= streaming_bytes * (rank == 0 ? 2 : 1);
  choose_strategy(*this);
  pieces = along.pieces * across.pieces * batch.pieces;
  for (const Axis& axis : rest_axes()) pieces *= axis.extent;
}

}  // namespace nibblas
