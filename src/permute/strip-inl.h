// A strip of a tile, as given to the kernels that read it where it lies:
//
//   element (i, j) moves from  from + row_offsets[i] + j * column_step
//                          to  to + column_offsets[j] + i * row_step

#if defined(NIBBLAS_PERMUTE_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NIBBLAS_PERMUTE_STRIP_INL_H
#undef NIBBLAS_PERMUTE_STRIP_INL_H
#else
#define NIBBLAS_PERMUTE_STRIP_INL_H
#endif

#include <hwy/highway.h>

#include <utility>

#include "permute/traffic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {

struct Strip {
  const uint8_t* from;
  const int64_t* row_offsets;
  int64_t rows;
  int64_t column_step;
  uint8_t* to;
  const int64_t* column_offsets;
  int64_t columns;
  int64_t row_step;
  /// Repeats all of it.
  Axis batch;
  /// Where the input ends, and the largest of the row offsets.
  const uint8_t* input_end;
  int64_t highest_row;
  /// Null for a tensor that lies in cache.
  Traffic* traffic;
};

using StripKernel = void (*)(const Strip&, const MovePlan&);

/// Counts bytes as they are staged, and calls for traffic once they make a dose.
HWY_INLINE void keep_pace(Traffic* traffic, int64_t bytes, int64_t& staged) {
  if (traffic == nullptr) return;
  staged += bytes;
  if (staged >= kDoseBytes) traffic->advance(std::exchange(staged, 0));
}

}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
