// The operators on an NVIDIA GPU: link nibblas::cuda. See docs/cuda.md.
//
// Each takes the arguments of its namesake on the CPU, with views of the current device's memory,
// and queues its work on `stream`. Elements must lie at multiples of their size, except in permute.
#pragma once

#include "nibblas/error.h"
#include "nibblas/matmul.h"
#include "nibblas/quantize.h"

struct CUstream_st;

namespace nibblas::cuda {

/// A cudaStream_t.
using Stream = CUstream_st*;

/// CUDA or cuBLASLt has failed. The output may be incomplete.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// Takes no prepacked operand and no tiling. MXFP4 x MXFP4 waits for the stream once for each
/// matrix, to learn how far its scales spread.
void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, Stream stream);

/// `groups` is in host memory.
void grouped_matmul(const Operand& a, const Operand& b, const Groups& groups,
                    const MutableTensorView& out, const MatmulOptions& options, Stream stream);

/// `options.global_scale` is in host memory, so that it can be checked without waiting.
void quantize(const TensorView& x, const MutableBlockView& out, const QuantizeOptions& options,
              Stream stream);

void dequantize(const BlockView& x, const MutableTensorView& out, Stream stream);

void permute(const TensorView& x, const Dims& axes, const MutableTensorView& out, Stream stream);
void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out, Stream stream);

}  // namespace nibblas::cuda
