#include "quantize/special_values.h"

#include <cmath>

namespace nibblas {

void settle_special_values(const TileState& state, const Recipe& recipe) {
  const auto& [grid, tile, buffers] = state;
  const bool down = grid.rows().blocked;
  const int64_t length = down ? tile.rows.size : grid.block();
  const int64_t step = down ? tile.pitch : 1;
  // Infinity times the factor 0 would be a NaN whose sign depends on the machine.
  const float replacement = recipe.nan == NaNRule::becomes_zero ? 0 : float_of(kFloat32NaN);
  for (int64_t block = 0, count = grid.block_count(tile); block < count; ++block) {
    if (std::isfinite(buffers.largest[block])) continue;
    float* values = buffers.values + (down ? block : block * length);
    float largest = 0;
    bool poisoned = false;
    for (int64_t i = 0; i < length; ++i) {
      float& value = values[i * step];
      poisoned |= std::isnan(value) ? recipe.nan == NaNRule::poisons_block
                                    : std::isinf(value) && !recipe.infinity_saturates;
      largest = std::fmax(largest, std::abs(value));
      if (std::isnan(value)) value = replacement;
    }
    for (int64_t i = 0; poisoned && i < length; ++i) values[i * step] = 0;
    buffers.largest[block] = poisoned ? -0.0F : largest;
  }
}

void mark_nan_blocks(const TileState& state, Format format) {
  const auto& [grid, tile, buffers] = state;
  for (int64_t block = 0, count = grid.block_count(tile); block < count; ++block) {
    if (std::signbit(buffers.largest[block]))
      buffers.scales[block] = format == Format::nvfp4 ? 0x7F : 0xFF;
  }
}

}  // namespace nibblas
