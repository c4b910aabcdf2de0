// Sizes that every kernel shares. An instruction set's own register tile divides the micro-tile.
#pragma once

namespace nibblas {

/// Matmul takes K in blocks of this length, whatever a format's own block is.
inline constexpr int kBlock = 32;

/// One 32-bit lane per row makes a cache line, which is called a line here.
inline constexpr int kPanelRows = 16;

/// A micro-tile is one panel of A times up to three of B, stored as [16][48].
inline constexpr int kMicroPanels = 3;
inline constexpr int kMicroColumns = kMicroPanels * kPanelRows;
inline constexpr int kMicroElements = kPanelRows * kMicroColumns;

/// Tiles of at most this many rows keep A in the cache and stream B past it.
inline constexpr int kThinRows = 2 * kPanelRows;

inline constexpr int kMaxTileDepth = 8192;

}  // namespace nibblas
