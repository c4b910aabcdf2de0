// Predictions of what Huawei's Ascend chips would do, from published rules. Nothing here needs a
// device, and nothing here has been checked on one.
#pragma once

#include <string>
#include <string_view>

#include "nibblas/ascend_chips.h"
#include "nibblas/dims.h"
#include "nibblas/dtype.h"

namespace nibblas::ascend {

struct PermutePrediction {
  bool accepted = false;
  /// Why the chip refuses, or why it has no tiling key.
  std::string reason = {};
  /// Such as "CUT_TWICE". Empty, with key 0, where no template applies.
  std::string_view template_name = {};
  int tiling_key = 0;
};

/// What CANN's Transpose operator would do with a row-major tensor. Throws ValueError if `axes`
/// is not a permutation.
PermutePrediction predict_permute(const Chip& chip, DType dtype, const Dims& shape,
                                  const Dims& axes);

/// One line, which says that it is a prediction.
std::string to_string(const PermutePrediction& prediction);

}  // namespace nibblas::ascend
