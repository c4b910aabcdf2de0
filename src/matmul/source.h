#pragma once

#include <memory>
#include <optional>

#include "formats/block_matrix.h"
#include "matmul/packed.h"
#include "nibblas/matmul.h"

namespace nibblas {

/// An operand as the driver reads it: packed already, or still the caller's bytes.
struct Source {
  BlockMatrix matrix;  ///< Only its format and sizes hold once `packed` is set.
  std::optional<PackedPanels> packed = {};

  /// The panels of this part, packed into `scratch` if they do not exist yet.
  PackedPanels slab(Isa isa, Range rows, Range blocks, const PackedPanels& scratch) const {
    if (packed) return packed->from(rows.begin / kPanelRows, blocks.begin);
    if (blocks.size > 0) pack_panels(isa, matrix, rows, blocks, scratch);
    return scratch;
  }

  /// Packs the whole operand into `panels`, in parallel, and reads it from there from now on.
  void pack_into(const PackedPanels& panels, Isa isa, const Context& context);
};

struct Prepacked::Storage {
  Source source;
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

enum class Side { left, right };

/// Checks that `view` is a matrix blocked along the K of this side.
Source make_source(const BlockView& view, Side side);

}  // namespace nibblas
