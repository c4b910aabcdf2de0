#include "cuda/kernels/quantize.h"

#include "cuda/aligned.h"
#include "cuda/copy.h"
#include "cuda/kernels/dequantize.h"
#include "cuda/kernels/global_scales.h"
#include "cuda/launch.h"
#include "formats/block_views.h"
#include "quantize/arguments.h"
#include "quantize/global_scales.h"

namespace nibblas::cuda {
namespace {

int64_t padded_length(const BlockView& view) {
  return round_up(view.shape()[view.axis], block_size(view.format));
}

Lines lines_of(const Aligned& dense, DType dtype, const Aligned& codes, const BlockView& view) {
  const TensorView& global = view.global_scale;
  Lines lines{};
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = view.shape()[axis];
    if (axis == view.axis || extent == 1) continue;
    const bool has_globals = global.data != nullptr && global.shape[axis] > 1;
    lines.axes[lines.rank++] = {extent, dense.stride(axis), codes.stride(axis),
                                has_globals ? 4 * global.strides[axis] : 0, scale_axis(view, axis)};
    lines.count *= extent;
  }
  lines.length = padded_length(view);
  lines.blocks = scale_axis(view, view.axis);
  lines.scale_half_stride = view.scale_half_stride;
  lines.dense_dtype = dtype;
  lines.codec = make_codec(view.codes.dtype, &describe(view.format));
  lines.origin = {dense.data(), codes.data(), bytes_of(view.scales), bytes_of(global.data)};
  return lines;
}

/// Checks values in host memory, and repeats them to this shape on the device.
Scratch<float> given_global_scales(const TensorView& given, const Dims& shape, Stream stream) {
  const Tensor values(DType::float32, shape);
  copy_global_scales(given, values, {});
  const Range all{0, element_count(shape)};
  const Scratch<float> globals(all.size, stream);
  for (int64_t turn = 0; turn * StoreFloats::kMost < all.size; ++turn) {
    const Range part = all.piece(turn, StoreFloats::kMost);
    StoreFloats kernel{{}, {}, part.size, globals.get() + part.begin};
    std::copy_n(static_cast<const float*>(values.data) + part.begin, part.size, kernel.values);
    launch_threads(kernel, part.size, stream);
  }
  return globals;
}

/// The global scales are `count` contiguous zeros.
void measure_global_scales(const Lines& lines, int64_t count, Stream stream) {
  const int64_t warps = lines.count * ceil_div(lines.length, RaiseMaxima::kStretch);
  launch_threads(RaiseMaxima{{}, lines}, warps * kWarp, stream);
  launch_threads(MaximaToScales{{}, reinterpret_cast<float*>(lines.origin.global), count}, count,
                 stream);
}

/// Longer blocks take a second pass, under the scales that the first one's blocks share.
void encode(const Lines& lines, const Recipe& recipe, Stream stream) {
  Quantize kernel{{}, lines, recipe, static_cast<float>(recipe.format->element.largest())};
  const int64_t threads = lines.count * lines.length / Quantize::kCount;
  launch_threads(kernel, threads, stream);
  if (recipe.blocks_per_scale == 1) return;
  const int64_t runs = ceil_div(lines.length / recipe.format->block_size, recipe.blocks_per_scale);
  launch_threads(ShareScales{{}, lines, recipe.blocks_per_scale, runs}, lines.count * runs, stream);
  kernel.keeps_scales = true;
  launch_threads(kernel, threads, stream);
}

}  // namespace

void quantize(const TensorView& x, const MutableBlockView& out, const QuantizeOptions& options,
              Stream stream) {
  const Recipe recipe = make_recipe(out.format, options);
  check_quantize(x, out);
  check_memory(x, "x");
  check_memory(out, "out");

  const bool has_global = out.format == Format::nvfp4;
  const bool measures = has_global && !options.global_scale && recipe.has_global_scale;
  const Dims& shape = out.global_scale.shape;
  BlockView staged = out;
  Scratch<float> globals;
  if (has_global) {
    static constexpr float kOne = 1;
    const TensorView given = options.global_scale.value_or(TensorView(&kOne, DType::float32, {}));
    globals = measures ? Scratch<float>::zeros(element_count(shape), stream)
                       : given_global_scales(given, shape, stream);
    staged.global_scale = {globals.get(), DType::float32, shape};
  }

  const Aligned values = Aligned::input(x, out.axis, padded_length(out), stream);
  const Aligned codes = Aligned::output(out.codes, out.axis, padded_length(out), stream);
  const Lines lines = lines_of(values, x.dtype, codes, staged);
  if (measures) measure_global_scales(lines, element_count(shape), stream);
  encode(lines, recipe, stream);
  codes.deliver(stream);
  clear_scale_padding(out, stream);
  if (has_global) copy_bits(staged.global_scale, out.global_scale, stream);
}

void dequantize(const BlockView& x, const MutableTensorView& out, Stream stream) {
  check_dequantize(x, out);
  check_memory(x, "x");
  check_memory(out, "out");
  const Aligned codes = Aligned::input(x.codes, x.axis, padded_length(x), stream);
  const Aligned values = Aligned::output(out, x.axis, padded_length(x), stream);
  const Lines lines = lines_of(values, out.dtype, codes, x);
  launch_threads(Dequantize{{}, lines}, lines.count * lines.length / 8, stream);
  values.deliver(stream);
}

}  // namespace nibblas::cuda
