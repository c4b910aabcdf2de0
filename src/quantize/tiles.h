// Cuts a dense tensor and its codes, of any rank and strides, into two-dimensional tiles.
//
// A tile's columns run along the axis on which the codes are contiguous. If that is the blocked
// axis, each row holds whole blocks. Otherwise the rows run along the blocked axis, and the tile is
// one block high: every column is a block.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "core/integer.h"
#include "nibblas/context.h"
#include "quantize/part.h"

namespace nibblas {

/// Kernels work on whole groups of this many elements, and their buffers leave room for it.
inline constexpr int kElementGroup = 128;

/// The strides of one axis, or of several merged, in each array. They count elements, except
/// that scales count bytes, from one block to the next.
struct TileAxis {
  int64_t extent = 1;
  int64_t dense = 0;
  int64_t codes = 0;
  int64_t global = 0;
  int64_t scales = 0;
  bool blocked = false;
};

struct Tile {
  Range rows;
  Range columns;
  /// Elements from one row of its buffers to the next: whole blocks, and a multiple of 16.
  int64_t pitch = 0;
  // The offsets of its first element.
  int64_t dense = 0;
  int64_t codes = 0;
  int64_t global = 0;
  int64_t scales = 0;
};

struct TileSize {
  int64_t elements = 2048;  ///< In all, when blocks run along the rows.
  int64_t width = 512;      ///< The columns, when each has a scale of its own.
};

class TileGrid {
 public:
  explicit TileGrid(const Part& part, TileSize size = {});

  const TileAxis& rows() const { return rows_; }
  const TileAxis& columns() const { return columns_; }
  /// A cast's rows are padded as if they had blocks of 32.
  int block() const { return block_; }

  /// The elements that a tile's buffer needs room for.
  int64_t capacity() const { return round_up(tile_rows_ * pitch_, 1024) + kElementGroup; }
  bool streams() const { return streams_; }
  const void* upcoming() const { return upcoming_; }
  /// The elements to allow for each row in upcoming(), whose rows in the buffer are `stride` apart.
  int64_t upcoming_stride(int64_t stride) const {
    return upcoming_ != nullptr && rows_.blocked ? columns_.extent : stride;
  }

  /// Whether tiles are large, and their rows long and close together in the dense tensor.
  bool suits_kernels() const;
  /// Whether each global scale belongs to one row of one tile.
  bool has_global_scale_per_row() const;

  int workers(const Context& context) const;
  /// Calls visit(tile, worker) for each tile, in parallel.
  void for_each(int workers, const Context& context,
                const std::function<void(const Tile&, int)>& visit) const;

  /// The blocks of a tile, numbered as kernels number them: row by row, padding included.
  int64_t block_count(const Tile& tile) const {
    return rows_.blocked ? tile.columns.size : tile.rows.size * (tile.pitch / block_);
  }

  /// Calls visit(number, byte offset of its scale) for each block of the tile.
  template <class Visit>
  [[gnu::always_inline]] void for_each_scale(const Tile& tile, Visit visit) const;

  /// Calls visit(first number, count, offset, stride) for each row of the tile's global scales.
  template <class Visit>
  [[gnu::always_inline]] void for_each_global_run(const Tile& tile, Visit visit) const {
    if (rows_.blocked) return visit(0, tile.columns.size, tile.global, columns_.global);
    if (rows_.global == 0) return visit(0, block_count(tile), tile.global, 0);
    const int64_t count = tile.pitch / block_;
    for (int64_t row = 0; row < tile.rows.size; ++row)
      visit(row * count, count, tile.global + row * rows_.global, 0);
  }

 private:
  void arrange(std::span<TileAxis> axes, int code_bits, TileSize size);
  Tile tile(int64_t index) const;
  int64_t pitch_for(int64_t columns) const {
    return round_up(columns, rows_.blocked ? 16 : block_);
  }

  TileAxis rows_;
  TileAxis columns_;
  std::array<TileAxis, kMaxRank> outer_;
  int outer_count_ = 0;
  int block_;
  bool streams_;
  const void* upcoming_;
  int64_t elements_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t pitch_ = 0;
};

template <class Visit>
inline void TileGrid::for_each_scale(const Tile& tile, Visit visit) const {
  const int64_t stride = columns_.scales;
  const int64_t count = block_count(tile);
  const int64_t per_row = rows_.blocked ? count : tile.pitch / block_;
  const int64_t length = rows_.scales == per_row * stride ? count : per_row;
  for (int64_t first = 0, base = tile.scales; first < count;
       first += length, base += rows_.scales) {
    if (stride == 1) {  // so that this loop vectorizes
      for (int64_t i = 0; i < length; ++i) visit(first + i, base + i);
    } else if (stride == 4) {  // likewise, hif4's words
      for (int64_t i = 0; i < length; ++i) visit(first + i, base + 4 * i);
    } else {
      for (int64_t i = 0; i < length; ++i) visit(first + i, base + i * stride);
    }
  }
}

}  // namespace nibblas
