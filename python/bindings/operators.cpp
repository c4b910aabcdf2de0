#include <numeric>

#include "bindings.h"
#include "core/check.h"
#include "core/memory.h"
#include "device.h"
#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "nibblas/quantize.h"
#include "released.h"

namespace nibblas::python {
namespace {

Blocks quantize_array(const Array& x, nb::handle format, nb::handle axis, nb::handle layout,
                      nb::handle rule, nb::handle rounding, nb::handle preset, nb::handle scale_alg,
                      nb::handle dst_type_max, nb::handle scope, const Array* global_scale,
                      nb::handle block_size, nb::handle min_amax, Threads threads) {
  const BlockSpec spec{
      parsed(format, "format", parse_format),
      x.view.shape,
      argument<int>(axis, "axis"),
      parsed(layout, "layout", parse_scale_layout),
      ScaleOrder::follow,
      optional_parsed(scope, "global_scale", parse_global_scope).value_or(GlobalScope::tensor)};
  if (!scope.is_none() && spec.format != Format::nvfp4)
    fail("{} has no global scale", name(spec.format));
  const QuantizeOptions options{optional_parsed(rule, "rule", parse_scale_rule),
                                optional_parsed(rounding, "rounding", parse_rounding),
                                optional_parsed(preset, "preset", parse_preset),
                                optional_argument<int>(scale_alg, "scale_alg"),
                                optional_argument<double>(dst_type_max, "dst_type_max"),
                                optional_view(global_scale),
                                optional_argument<int>(block_size, "block_size"),
                                optional_argument<double>(min_amax, "min_amax")};
  if (const Device* device = device_of(threads)) {
    Blocks result = device->allocate(spec);
    device->quantize(x.view, result.as_output(), options);
    return result;
  }
  const BlockTensor out(spec);
  released(threads, [&](const Context& context) { quantize(x.view, out, options, context); });
  return Blocks::owning(out);
}

void dequantize_blocks(const Blocks& x, const Array& out, Threads threads) {
  if (const Device* device = device_of(threads)) return device->dequantize(x.view, out.as_output());
  released(threads, [&](const Context& context) { dequantize(x.view, out.as_output(), context); });
}

Blocks copy_in_layout(const Blocks& x, ScaleLayout layout, const Device& device) {
  Dims axes = x.view.shape();
  std::iota(axes.begin(), axes.end(), 0);
  BlockSpec spec = permuted_spec(x.view, axes);
  spec.layout = layout;
  Blocks result = device.allocate(spec);
  device.permute(x.view, axes, result.as_output());
  return result;
}

/// On the CPU it shares the codes and the global scale.
Blocks to_layout(const Blocks& x, nb::handle layout, Threads threads) {
  const BlockSpec spec{x.view.format, x.view.shape(), x.view.axis,
                       parsed(layout, "layout", parse_scale_layout)};
  if (const Device* device = device_of(threads)) return copy_in_layout(x, spec.layout, *device);
  const std::shared_ptr<void> scales = allocate(spec.scale_bytes());
  const BlockView to = released(threads, [&](const Context& context) {
    return with_scales(x.view, spec, scales.get(), context);
  });
  return {to, std::make_shared<std::pair<Owner, Owner>>(x.owner, scales), x.writable};
}

Blocks blocks_from_gguf(const Array& blocks, nb::handle format_name, Threads threads) {
  const Format format = parsed(format_name, "format", parse_format);
  const BlockTensor out({format, shape_from_gguf(format, blocks.view.shape)});
  if (format == Format::nvfp4) store(out.global_scale.data, 1.0F);
  released(threads, [&](const Context& context) { from_gguf(blocks.view, out, context); });
  return Blocks::owning(out);
}

template <auto kOperator, class Input>
void into_array(const Input& x, const Array& out, Threads threads) {
  released(threads, [&](const Context& context) { kOperator(x.view, out.as_output(), context); });
}

}  // namespace

void bind_operators(nb::module_& module) {
  const nb::class_<Device> device(module, "Device");
  def(module, "quantize", quantize_array);
  def(module, "dequantize", dequantize_blocks);
  def(
      module, "cast", +[](const Array& x, const Array& out, bool saturate, Threads threads) {
        released(threads, [&](const Context& context) {
          cast(x.view, out.as_output(), {saturate}, context);
        });
      });

  def(module, "to_layout", to_layout);
  def(module, "to_gguf", into_array<to_gguf, Blocks>);
  def(module, "from_gguf", blocks_from_gguf);
  def(module, "to_nz", into_array<to_nz, Array>);
  def(module, "from_nz", into_array<from_nz, Array>);
  module.def("gguf_shape",
             [](const Blocks& x) { return to_tuple(gguf_shape(x.view.format, x.view.shape())); });
  module.def("nz_shape", [](const Array& x, nb::handle c0) {
    return to_tuple(nz_shape(x.view.dtype, x.view.shape, argument<int>(c0, "c0")));
  });
}

}  // namespace nibblas::python
