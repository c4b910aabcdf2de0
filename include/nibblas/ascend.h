// Predictions of what Huawei's Ascend chips would do, from published rules. Nothing here needs a
// device, and nothing here has been checked on one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nibblas/dims.h"
#include "nibblas/dtype.h"

namespace nibblas::ascend {

enum class Generation : uint8_t { ascend910b, ascend950, ascend960 };

struct Chip {
  std::string_view name;
  std::string_view alias;
  Generation generation;
  int vector_cores;
  /// One vector core's scratchpad, the unified buffer.
  int64_t ub_bytes;
};

std::span<const Chip> chips();

/// Throws ValueError, with the choices, for an unknown name.
const Chip& find_chip(std::string_view name);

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
