// A product of two panels that have one plane each, whose int32 sums go from the registers of the
// tensor cores to the output. runtime/fused_gemm.cu multiplies, and this is the rest.
#pragma once

#include "cuda/kernels/finish.h"

namespace nibblas::cuda {

struct FusedGemm {
  /// Rows of `depth` digits. The planes are padded to a multiple of 8.
  struct Side {
    const int8_t* digits;
    const RowPlanes* planes;
  };

  /// What scales eight neighbouring columns.
  struct Columns {
    Vector<RowPlanes, 8> planes;
    Eight factors;
    bool ordinary;
  };

  int64_t rows;
  int64_t depth;
  Side a;
  Side b;
  int exponent;  ///< Of a sum's unit under two scale bytes of 0.
  Ending ending;

  NIBBLAS_DEVICE Columns columns_from(int64_t column) const {
    Columns columns{read<Vector<RowPlanes, 8>>(b.planes + column), {}, true};
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      columns.factors[i] = float_of(columns.planes[i].unit << 23);
      columns.ordinary &= is_ordinary(columns.planes[i]);
    }
    return columns;
  }

  NIBBLAS_DEVICE void finish(int64_t row, int64_t column, const Columns& columns,
                             const Vector<int32_t, 8>& sums) const {
    const auto own = read<RowPlanes>(a.planes + row);
    Eight values;
    if (columns.ordinary && is_ordinary(own)) {
      const float factor = float_of((own.unit + exponent + 2 * kE8M0Bias) << 23);
      NIBBLAS_UNROLLED
      for (int i = 0; i < 8; ++i)
        values[i] = static_cast<float>(sums[i]) * factor * columns.factors[i];
    } else {
      NIBBLAS_UNROLLED
      for (int i = 0; i < 8; ++i)
        values[i] = scaled_total(sums[i], own, columns.planes[i], exponent);
    }
    ending(row, column, values);
  }

 private:
  /// Under two such units a sum stays a normal float32, so it may be rounded before it is scaled.
  static NIBBLAS_DEVICE bool is_ordinary(RowPlanes planes) {
    constexpr uint32_t kReach = 48;
    return planes.count != 0 &&
           static_cast<uint32_t>(planes.unit) - (kE8M0Bias - kReach) <= 2 * kReach;
  }
};

}  // namespace nibblas::cuda
