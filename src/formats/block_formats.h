#pragma once

#include <string_view>

#include "core/names.h"
#include "formats/minifloat.h"
#include "nibblas/block_tensor.h"

namespace nibblas {

struct BlockFormat {
  std::string_view name;
  std::string_view alias;
  DType dtype;
  Minifloat element;
  int block_size;
};

/// One row per Format, in its order.
inline constexpr BlockFormat kBlockFormats[] = {
    {"mxfp4", "mxfp4_e2m1", DType::e2m1, kE2M1, 32},
    {"mxfp4_e1m2", "", DType::e1m2, kE1M2, 32},
};

constexpr const BlockFormat& describe(Format format) { return row_of(kBlockFormats, format); }

}  // namespace nibblas
