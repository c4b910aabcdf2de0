#pragma once

#include <cstdint>

#include "core/memory.h"
#include "quantize/tiles.h"

namespace nibblas {

/// One worker's buffers. Arrays "per block" follow TileGrid::block_count.
struct TileBuffers {
  TileBuffers(Arena& arena, const TileGrid& grid)
      : values(arena.take<float>(grid.capacity())),
        codes(arena.take<uint8_t>(grid.capacity() + kElementGroup)),
        largest(arena.take<float>(grid.capacity() / 16 + kElementGroup)),
        scales(arena.take<uint32_t>(grid.capacity() / 16 + kElementGroup)),
        globals(arena.take<float>(grid.capacity() / 16 + kElementGroup)),
        limits(arena.take<float>(grid.capacity() / 16 + kElementGroup)),
        factors(arena.take<float>(grid.capacity())) {}

  float* values;     ///< Per element.
  uint8_t* codes;    ///< Per element.
  float* largest;    ///< Per block.
  uint32_t* scales;  ///< Per block.
  float* globals;    ///< Per block: nvfp4's global scale, or hif4's factor before any doubling.
  float* limits;     ///< Per block, for hif4.
  float*
      factors;  ///< What scales the elements, as Factors says. Before that, hif4's groups' maxima.
};

/// A tile, and the buffers that hold it.
struct TileState {
  const TileGrid& grid;
  const Tile& tile;
  const TileBuffers& buffers;
};

/// Which factor goes with an element.
struct Factors {
  const float* values;
  int shift;  ///< Each serves 2^shift neighbours.
};

/// Calls visit(state) for each tile, in parallel.
template <class Visit>
void for_each_tile(const TileGrid& grid, const Context& context, Visit visit) {
  Arena measure;
  const TileBuffers measured(measure, grid);
  const int workers = grid.workers(context);
  const Workspace workspace(workers * measure.used());
  grid.for_each(workers, context, [&](const Tile& tile, int worker) {
    Arena arena(static_cast<uint8_t*>(workspace.data()) + worker * measure.used());
    visit(TileState{grid, tile, TileBuffers(arena, grid)});
  });
}

}  // namespace nibblas
