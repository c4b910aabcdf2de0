// Finds what is unusual in packed panels, so that no kernel has to look.
#pragma once

#include "matmul/packed.h"

namespace nibblas {

/// What a product needs to know, besides the rows that have a NaN scale.
struct Survey {
  bool zero_blocks = false;  ///< Give each MX block of zeros kNoScale.
  bool extremes = false;     ///< Flag the extreme rows.
};

/// Surveys the first `blocks` blocks of one panel. An MX block with a NaN scale is left with
/// kNoScale and no elements.
RowFlags survey_panel(Isa isa, const Matrix& kind, Survey survey, const PackedPanels& panel,
                      int64_t blocks);

}  // namespace nibblas
