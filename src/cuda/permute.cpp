#include "nibblas/permute.h"

#include "cuda/copy.h"
#include "cuda/launch.h"
#include "permute/axes.h"
#include "quantize/arguments.h"

namespace nibblas::cuda {
namespace {

void copy_permuted(const TensorView& x, const Dims& axes, const MutableTensorView& out,
                   Stream stream) {
  copy_bits({x.data, x.dtype, out.shape, permuted_shape(x.strides, axes)}, out, stream);
}

}  // namespace

void permute(const TensorView& x, const Dims& axes, const MutableTensorView& out, Stream stream) {
  check_permute(x, axes, out);
  if (element_count(x.shape) == 0) return;
  check_on_device(x.data, "x");
  check_on_device(out.data, "out");
  copy_permuted(x, axes, out, stream);
}

void permute(const BlockView& x, const Dims& axes, const MutableBlockView& out, Stream stream) {
  const TensorView global = check_permute(x, axes, out);
  check_permute(x.codes, axes, out.codes);
  if (x.format == Format::nvfp4) check_permute(global, axes, out.global_scale);
  check_memory(x, "x");
  check_memory(out, "out");
  copy_permuted(x.codes, axes, out.codes, stream);
  if (x.format == Format::nvfp4) copy_permuted(global, axes, out.global_scale, stream);
  copy_scales(x, axes, out, stream);
}

}  // namespace nibblas::cuda
