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
  int block_size = 32;
  DType scale_dtype = DType::e8m0;
};

/// One row per Format, in its order.
inline constexpr BlockFormat kBlockFormats[] = {
    {"mxfp4", "mxfp4_e2m1", DType::e2m1, kE2M1},
    {"mxfp4_e1m2", "", DType::e1m2, kE1M2},
    {"mxfp6_e2m3", "", DType::e2m3, kE2M3},
    {"mxfp6_e3m2", "", DType::e3m2, kE3M2},
    {"mxfp8", "mxfp8_e4m3", DType::e4m3, kE4M3},
    {"mxfp8_e5m2", "", DType::e5m2, kE5M2},
    {"mxint8", "", DType::int8, kE1M6},
    {"nvfp4", "", DType::e2m1, kE2M1, 16, DType::e4m3},
    {"hif4", "hifloat4", DType::hif4, kE1M2, 64, DType::hif4_scale},
};

constexpr const BlockFormat& describe(Format format) { return row_of(kBlockFormats, format); }

}  // namespace nibblas
