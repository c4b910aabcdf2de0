// A compute type's part in a tile: how panels are expanded, multiplied and rounded. The order of
// those steps is the tile loop's (tile_loop.h).
#pragma once

#include <memory>
#include <string_view>

#include "core/memory.h"
#include "matmul/problem.h"

namespace nibblas {

/// How many of each thing a method must keep room for.
struct Capacity {
  int64_t blocks;    ///< In a K panel.
  int64_t a_slots;   ///< Expanded panels of A.
  int64_t b_slots;   ///< Expanded panels of B.
  int64_t a_panels;  ///< Panels of the tile's rows.
  int64_t b_panels;  ///< Panels of its columns.
  int64_t sums;      ///< Micro-tiles whose sums are under way.
  bool keeps_a;      ///< Whether A's slots outlive the packed panels that they came from.
};

/// One of the tile's panels, and the slot that holds its current K panel.
struct Place {
  int64_t panel;
  int64_t slot;
};

struct KPanel {
  int blocks;
  int length;  ///< Without the padding of the last block.
  bool first;
  bool last;
};

struct MicroTask {
  Place a;
  Place b;  ///< The first panel. The others follow it.
  int64_t sums;
  Range rows;
  Range columns;
  float* out;  ///< Where the rounded sums go after the last K panel.
  int64_t pitch;

  int row_count() const { return static_cast<int>(rows.size); }
  int panel_count() const { return static_cast<int>(ceil_div(columns.size, kPanelRows)); }
};

/// The sums of a micro-tile's earlier K panels, on their way into the cache, or null if it has
/// none.
template <class T>
const T* earlier_sums(const T* sums, const MicroTask& task, KPanel depth) {
  if (depth.first) return nullptr;
  for (int at = 0; task.rows.size == kPanelRows && at < kMicroElements;
       at += kCacheLine / sizeof(T)) {
    __builtin_prefetch(sums + at, 1);
  }
  return sums;
}

class Method {
 public:
  virtual ~Method() = default;

  /// Where is_expanded() holds, `from` must stay as it is until the slot has been multiplied, but
  /// see `keeps_a`. So must B's in a thin tile.
  virtual void expand(Side side, const PackedPanels& from, KPanel depth, Place to) = 0;

  /// Takes one step of `prefetch` for each block.
  virtual void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) = 0;

  /// What did the multiplications since the last call.
  virtual std::string_view take_name() = 0;
};

// Each takes its memory from the arena, and with an empty arena only measures it.
std::unique_ptr<Method> make_mxfp4_method(const Problem&, Isa, const Capacity&, Arena&);
std::unique_ptr<Method> make_float64_method(const Problem&, Isa, const Capacity&, Arena&);
std::unique_ptr<Method> make_bounded_method(const Problem&, Isa, const Capacity&, Arena&);

}  // namespace nibblas
