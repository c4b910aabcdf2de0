// Which template CANN's Transpose operator picks on the Ascend 950 and 960.
#pragma once

#include "nibblas/ascend.h"

namespace nibblas::ascend {

struct TransposeTemplate {
  std::string_view name;
  int key;
};

/// For a tensor that the vector cores accept, and axes that are not negative.
TransposeTemplate choose_template(const Chip& chip, int bits, const Dims& shape, const Dims& axes);

}  // namespace nibblas::ascend
