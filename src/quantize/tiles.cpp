#include "quantize/tiles.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "core/parallel.h"
#include "formats/block_views.h"

namespace nibblas {
namespace {

constexpr int64_t kTaskElements = 128 << 10;

using Axes = std::array<TileAxis, kMaxRank>;

Axes pair_axes(const TensorView& dense, const TensorView& codes) {
  Axes axes;
  for (int i = 0; i < dense.rank(); ++i)
    axes[i] = {dense.shape[i], dense.strides[i], codes.strides[i]};
  return axes;
}

bool continues(const TileAxis& inner, const TileAxis& outer) {
  const int64_t n = inner.extent;
  return !inner.blocked && !outer.blocked && inner.scales.group == 1 && outer.scales.group == 1 &&
         outer.dense == n * inner.dense && outer.codes == n * inner.codes &&
         outer.global == n * inner.global && outer.scales.stride == n * inner.scales.stride;
}

/// Drops unit axes and merges neighbours, and leaves the rest in `to`, innermost first.
int simplify(std::span<TileAxis> axes, Axes& to) {
  std::ranges::sort(axes, {}, [](const TileAxis& axis) { return std::abs(axis.codes); });
  int count = 0;
  for (const TileAxis& axis : axes) {
    if (axis.extent == 1 && !axis.blocked) continue;
    if (count > 0 && continues(to[count - 1], axis)) {
      to[count - 1].extent *= axis.extent;
    } else {
      to[count++] = axis;
    }
  }
  return count;
}

}  // namespace

TileGrid::TileGrid(const TensorView& dense, const TensorView& codes)
    : elements_(element_count(dense.shape)) {
  Axes axes = pair_axes(dense, codes);
  arrange(std::span(axes).first(dense.rank()), storage_bits(codes.dtype), {});
}

TileGrid::TileGrid(const TensorView& dense, const BlockView& blocks, TileSize size)
    : block_(block_size(blocks.format)), elements_(element_count(dense.shape)) {
  Axes axes = pair_axes(dense, blocks.codes);
  const TensorView& global = blocks.global_scale;
  for (int i = 0; i < dense.rank(); ++i) {
    axes[i].scales = scale_axis(blocks, i);
    axes[i].global = global.data != nullptr && global.shape[i] > 1 ? global.strides[i] : 0;
  }
  axes[blocks.axis].blocked = true;
  arrange(std::span(axes).first(dense.rank()), storage_bits(blocks.codes.dtype), size);
}

void TileGrid::arrange(std::span<TileAxis> axes, int code_bits, TileSize size) {
  if (elements_ == 0) return;
  outer_count_ = simplify(axes, outer_);
  const auto outer = [&] { return std::span(outer_).first(outer_count_); };
  const auto take = [&](auto chosen) {
    if (chosen == outer().end()) return TileAxis{};
    std::rotate(chosen, chosen + 1, outer().end());
    return outer_[--outer_count_];
  };

  columns_ = take(std::ranges::find_if(
      outer(), [](const TileAxis& a) { return a.codes == 1 && a.extent > 1; }));
  for (const TileAxis& axis : outer()) {
    if (code_bits == 4 && axis.extent > 1 && axis.codes % 2 != 0) {
      fail("4-bit codes need even strides on all but one axis of stride 1, and one stride is {}",
           axis.codes);
    }
  }
  rows_ = take(std::ranges::min_element(
      outer(), {}, [](const TileAxis& a) { return a.blocked ? -1 : std::abs(a.dense); }));

  // A dense tensor that is contiguous down the rows is read a cache line at a time.
  const bool crosswise = std::abs(rows_.dense) < std::abs(columns_.dense) && rows_.extent > 1;
  const int64_t most_columns = crosswise ? 256 : rows_.blocked ? size.width : size.elements;
  tile_columns_ = std::min(columns_.extent, most_columns);
  pitch_ = pitch_for(tile_columns_);
  tile_rows_ =
      rows_.blocked ? block_ : std::min(rows_.extent, crosswise ? 32 : size.elements / pitch_);
}

bool TileGrid::has_global_scale_per_row() const {
  const auto varies = [](const TileAxis& axis) { return axis.extent == 1 || axis.global != 0; };
  return columns_.blocked && columns_.extent == tile_columns_ && varies(rows_) &&
         std::ranges::all_of(std::span(outer_).first(outer_count_), varies);
}

int TileGrid::workers(const Context& context) const {
  return workers_for(0.3 * static_cast<double>(elements_), context);
}

Tile TileGrid::tile(int64_t index) const {
  const auto next = [&](int64_t count) { return std::exchange(index, index / count) % count; };
  Tile tile;
  tile.columns = Range{0, columns_.extent}.piece(next(ceil_div(columns_.extent, tile_columns_)),
                                                 tile_columns_);
  tile.rows = Range{0, rows_.extent}.piece(next(ceil_div(rows_.extent, tile_rows_)), tile_rows_);
  tile.pitch = pitch_for(tile.columns.size);
  const auto advance = [&](const TileAxis& axis, int64_t position) {
    tile.dense += position * axis.dense;
    tile.codes += position * axis.codes;
    tile.global += position * axis.global;
  };
  advance(columns_, tile.columns.begin);
  advance(rows_, tile.rows.begin);
  for (const TileAxis& axis : std::span(outer_).first(outer_count_)) {
    const int64_t position = next(axis.extent);
    advance(axis, position);
    tile.scales += axis.scales.offset(position);
  }
  return tile;
}

void TileGrid::for_each(int workers, const Context& context,
                        const std::function<void(const Tile&, int)>& visit) const {
  if (elements_ == 0) return;
  int64_t count = ceil_div(columns_.extent, tile_columns_) * ceil_div(rows_.extent, tile_rows_);
  for (const TileAxis& axis : std::span(outer_).first(outer_count_)) count *= axis.extent;
  const int64_t per_task =
      std::min(ceil_div(kTaskElements, tile_rows_ * pitch_), ceil_div(count, int64_t{4} * workers));
  parallel_for(ceil_div(count, per_task), workers, context, [&](int64_t task, int worker) {
    const Range tiles = Range{0, count}.piece(task, per_task);
    for (int64_t index = tiles.begin; index < tiles.end(); ++index) visit(tile(index), worker);
    if (streams()) hwy::FlushStream();
  });
}

}  // namespace nibblas
