#include "quantize/tiles.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "core/parallel.h"

namespace nibblas {
namespace {

constexpr int64_t kTaskElements = 128 << 10;
/// A smaller tile is mostly overhead.
constexpr int64_t kLeastTile = 512;
/// Fewer blocks than this side by side are faster through a buffer (staging.h).
constexpr int64_t kLeastWidth = 80;

using Axes = std::array<TileAxis, kMaxRank>;

bool continues(const TileAxis& inner, const TileAxis& outer) {
  const int64_t n = inner.extent;
  return !inner.blocked && !outer.blocked && outer.dense == n * inner.dense &&
         outer.codes == n * inner.codes && outer.global == n * inner.global &&
         outer.scales == n * inner.scales;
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

TileGrid::TileGrid(const Part& part, TileSize size)
    : block_(part.has_scales() ? block_size(part.blocks.format) : 32),
      streams_(part.streams),
      upcoming_(part.upcoming),
      elements_(element_count(part.dense.shape)) {
  const MutableBlockView& blocks = part.blocks;
  const MutableTensorView& global = blocks.global_scale;
  Axes axes;
  for (int i = 0; i < blocks.rank(); ++i) {
    axes[i] = {part.dense.shape[i],
               part.dense.strides[i],
               blocks.codes.strides[i],
               global.data != nullptr && global.shape[i] > 1 ? global.strides[i] : 0,
               part.has_scales() ? blocks.scale_strides[i] : 0,
               part.has_scales() && i == blocks.axis};
  }
  arrange(std::span(axes).first(blocks.rank()), storage_bits(blocks.codes.dtype), size);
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
  // The blocked axis, or else the nearest of those that fill a tile.
  const int64_t wanted = ceil_div(2 * kLeastTile, columns_.extent);
  rows_ = take(std::ranges::min_element(outer(), {}, [&](const TileAxis& a) {
    return std::tuple(!a.blocked, -std::min(a.extent, wanted), std::abs(a.dense));
  }));

  // Rows are cut into nearly equal pieces, which leaves no sliver.
  const int64_t usual = rows_.blocked || columns_.global != 0 ? size.width : size.elements;
  const int64_t pieces = std::max<int64_t>((columns_.extent + usual / 2) / usual, 1);
  tile_columns_ =
      std::min(round_up(ceil_div(columns_.extent, pieces), kElementGroup), columns_.extent);
  pitch_ = pitch_for(tile_columns_);
  tile_rows_ =
      rows_.blocked ? block_ : std::clamp<int64_t>(size.elements / pitch_, 1, rows_.extent);
}

bool TileGrid::suits_kernels() const {
  const auto lies_inside = [&](const TileAxis& axis) {
    return axis.extent > 1 && axis.dense != 0 && std::abs(axis.dense) < std::abs(columns_.dense);
  };
  return columns_.extent >= (rows_.blocked ? kLeastWidth : block_ / 2) &&
         tile_rows_ * tile_columns_ >= kLeastTile && !lies_inside(rows_) &&
         std::ranges::none_of(std::span(outer_).first(outer_count_), lies_inside);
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
    tile.scales += (axis.blocked ? position / block_ : position) * axis.scales;
  };
  advance(columns_, tile.columns.begin);
  advance(rows_, tile.rows.begin);
  for (const TileAxis& axis : std::span(outer_).first(outer_count_))
    advance(axis, next(axis.extent));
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
