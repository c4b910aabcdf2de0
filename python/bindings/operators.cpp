#include "bindings.h"
#include "core/check.h"
#include "core/memory.h"
#include "nibblas/layouts.h"
#include "nibblas/matmul.h"
#include "nibblas/quantize.h"
#include "released.h"

namespace nibblas::python {
namespace {

using Text = std::optional<std::string_view>;

template <class Parse>
auto parse_optional(Text text, Parse parse) {
  return text ? std::optional(parse(*text)) : std::nullopt;
}

std::optional<TensorView> optional_view(const Array* array) {
  return array != nullptr ? std::optional(array->view) : std::nullopt;
}

Blocks quantize_array(const Array& x, std::string_view format, int axis, std::string_view layout,
                      Text rule, Text rounding, Text preset, std::optional<int> scale_alg,
                      std::optional<double> dst_type_max, Text scope, const Array* global_scale,
                      Threads threads) {
  const BlockSpec spec{
      parse_format(format),       x.view.shape,       axis,
      parse_scale_layout(layout), ScaleOrder::follow, parse_global_scope(scope.value_or("tensor"))};
  if (scope && spec.format != Format::nvfp4) fail("{} has no global scale", name(spec.format));
  const QuantizeOptions options{parse_optional(rule, parse_scale_rule),
                                parse_optional(rounding, parse_rounding),
                                parse_optional(preset, parse_preset),
                                scale_alg,
                                dst_type_max,
                                optional_view(global_scale)};
  const BlockTensor out(spec);
  released(threads, [&](const Context& context) { quantize(x.view, out, options, context); });
  return Blocks::owning(out);
}

/// Shares the codes and the global scale.
Blocks to_layout(const Blocks& x, std::string_view layout, Threads threads) {
  const BlockSpec spec{x.view.format, x.view.shape(), x.view.axis, parse_scale_layout(layout)};
  const std::shared_ptr<void> scales = allocate(spec.scale_bytes());
  const BlockView to = released(threads, [&](const Context& context) {
    return with_scales(x.view, spec, scales.get(), context);
  });
  return {to, std::make_shared<std::pair<Owner, Owner>>(x.owner, scales), x.writable};
}

Blocks blocks_from_gguf(const Array& blocks, std::string_view format_name, Threads threads) {
  const Format format = parse_format(format_name);
  const BlockTensor out({format, shape_from_gguf(format, blocks.view.shape)});
  if (format == Format::nvfp4) store(out.global_scale.data, 1.0F);
  released(threads, [&](const Context& context) { from_gguf(blocks.view, out, context); });
  return Blocks::owning(out);
}

Operand to_operand(nb::handle operand) {
  if (nb::isinstance<Blocks>(operand)) return nb::cast<const Blocks&>(operand).view;
  return nb::cast<const Prepacked&>(operand);
}

void multiply(nb::handle a, nb::handle b, const Array& out, const Array* bias, Text tiling,
              Threads threads) {
  const Operand left = to_operand(a);
  const Operand right = to_operand(b);
  const MatmulOptions options{optional_view(bias), parse_optional(tiling, parse_tiling)};
  released(threads,
           [&](const Context& context) { matmul(left, right, out.as_output(), options, context); });
}

template <auto kOperator, class Input>
void into_array(const Input& x, const Array& out, Threads threads) {
  released(threads, [&](const Context& context) { kOperator(x.view, out.as_output(), context); });
}

}  // namespace

void bind_operators(nb::module_& module) {
  def(module, "quantize", quantize_array);
  def(module, "dequantize", into_array<dequantize, Blocks>);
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
  module.def("nz_shape", [](const Array& x, int64_t c0) {
    return to_tuple(nz_shape(x.view.dtype, x.view.shape, c0));
  });

  nb::class_<Prepacked>(module, "Prepacked")
      .def_prop_ro("format", [](const Prepacked& p) { return name(p.format()); })
      .def_prop_ro("shape", [](const Prepacked& p) { return to_tuple(p.shape()); })
      .def_prop_ro("nbytes", &Prepacked::bytes);
  def(
      module, "pack", +[](const Blocks& b, Threads threads) {
        return released(threads, [&](const Context& context) { return pack(b.view, context); });
      });
  def(module, "matmul", multiply);
}

}  // namespace nibblas::python
