// Each thread decodes eight neighbours of one line.
#pragma once

#include "cuda/kernels/lines.h"

namespace nibblas::cuda {

struct Dequantize : KernelShape {
  Lines lines;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t line = thread.number();
    const int64_t k = take_digit(line, lines.length >> 3) * 8;
    if (line >= lines.count) return;
    const Lines::Place at = lines.locate(line, k);
    const DType type = lines.codec.scale_dtype;
    Factors factors = factors_of(type, read_scale(type, at.scale, lines.scale_half_stride), k);
    if (at.global != nullptr) factors.first = factors.last = factors.first * read<float>(at.global);
    Eight values = lines.codec.read_eight(at.codes);
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) values[i] *= factors.of(i);
    write_eight(lines.dense_dtype, at.dense, values);
  }
};

}  // namespace nibblas::cuda
