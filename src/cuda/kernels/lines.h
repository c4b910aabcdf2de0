// A dense tensor and a block-scaled one of the same shape, as lines along the blocked axis. In
// both, a line is contiguous, starts on 16 bytes and holds whole blocks.
#pragma once

#include "cuda/kernels/codec.h"
#include "formats/scale_layout.h"

namespace nibblas::cuda {

struct Lines {
  /// Strides count bytes.
  struct LineAxis {
    int64_t extent;
    int64_t dense;
    int64_t codes;
    int64_t global;
    ScaleAxis scales;
  };

  /// Eight or more elements of one line, and their block's scale.
  struct Place {
    uint8_t* dense;
    uint8_t* codes;
    uint8_t* scale;
    uint8_t* global;
  };

  LineAxis axes[kMaxRank];
  int rank = 0;
  int64_t count = 1;
  int64_t length = 0;
  ScaleAxis blocks;
  int64_t scale_half_stride = 2;
  DType dense_dtype;
  Codec codec;
  Place origin;  ///< Its `global` is null, except for nvfp4.

  NIBBLAS_DEVICE Place locate(int64_t line, int64_t k) const {
    Place at{origin.dense + k * float_bytes(dense_dtype), origin.codes + (k >> 3) * codec.bits,
             origin.scale + blocks.offset(k >> codec.block_shift), origin.global};
    for_each_position(axes, rank, line, [&](const LineAxis& axis, int64_t position) {
      at.dense += position * axis.dense;
      at.codes += position * axis.codes;
      at.scale += axis.scales.offset(position);
      at.global += position * axis.global;
    });
    return at;
  }
};

}  // namespace nibblas::cuda
