#pragma once

#include <optional>

#include "formats/matrix.h"
#include "matmul/packed.h"
#include "matmul/prefetch.h"
#include "matmul/survey.h"
#include "nibblas/context.h"

namespace nibblas {

enum class Side { left, right };

/// An operand as the driver reads it: packed already, or still the caller's bytes.
struct Source {
  Matrix matrix;  ///< Only its types, sizes and global scales hold once `packed` is set.
  std::optional<PackedPanels> packed = {};

  /// The surveyed panels of this part, packed into `scratch` if they do not exist yet. Their flags
  /// may also tell of other blocks of the same rows.
  PackedPanels slab(Isa isa, Survey survey, Range rows, Range blocks,
                    const PackedPanels& scratch) const;

  /// The elements that slab() would read, if they run along K. Their few scales are fetched at
  /// once.
  Prefetch prefetch(Range rows, Range blocks) const;

  bool is_k_outer() const { return !packed && matrix.is_k_outer(); }

  /// Packs the whole operand into `panels`, in parallel, and reads it from there from now on.
  void pack_into(const PackedPanels& panels, Survey survey, Isa isa, const Context& context);
};

}  // namespace nibblas
