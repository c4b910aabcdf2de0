#include "nibblas/matmul.h"

#include <vector>

#include "bindings.h"
#include "device.h"
#include "released.h"

namespace nibblas::python {
namespace {

Operand to_operand(nb::handle operand) {
  if (nb::isinstance<Blocks>(operand)) return nb::cast<const Blocks&>(operand).view;
  if (nb::isinstance<Array>(operand)) return nb::cast<const Array&>(operand).view;
  return nb::cast<const Prepacked&>(operand);
}

Activation to_activation(nb::handle name) {
  return optional_parsed(name, "activation", parse_activation).value_or(Activation::none);
}

std::vector<int64_t> to_integers(nb::handle values, std::string_view what) {
  std::vector<int64_t> integers;
  for (const nb::handle value : values) {
    if (!nb::try_cast(value, integers.emplace_back())) {
      fail<TypeError>("{} must hold integers, not {}", what, nb::repr(value).c_str());
    }
  }
  return integers;
}

Prepacked pack_operand(nb::handle b, Threads threads) {
  const Operand operand = to_operand(b);
  return released(threads, [&](const Context& context) { return pack(operand, context); });
}

/// The library refuses operands that do not fit with the better message, so they get an empty
/// shape.
nb::tuple product_shape(nb::handle a, nb::handle b, nb::handle activation) {
  const Activation parsed_activation = to_activation(activation);
  try {
    return to_tuple(
        matmul_shape(shape_of(to_operand(a)), shape_of(to_operand(b)), parsed_activation));
  } catch (const ValueError&) {
    return to_tuple({0, 0});
  }
}

void multiply(nb::handle a, nb::handle b, nb::handle groups, bool groups_are_ends, const Array& out,
              const Array* bias, const Array* residual, nb::handle activation,
              nb::handle accumulate, nb::handle tiling, Threads threads) {
  const Operand left = to_operand(a);
  const Operand right = to_operand(b);
  const MatmulOptions options{optional_view(bias), optional_parsed(tiling, "tiling", parse_tiling),
                              optional_view(residual), to_activation(activation),
                              parsed(accumulate, "accumulate", parse_accumulate)};
  const Device* device = device_of(threads);
  if (groups.is_none()) {
    if (device != nullptr) return device->matmul(left, right, nullptr, out.as_output(), options);
    return released(threads, [&](const Context& context) {
      matmul(left, right, out.as_output(), options, context);
    });
  }
  const std::vector<int64_t> values =
      to_integers(groups, groups_are_ends ? "group_ends" : "group_sizes");
  const Groups rows{values, groups_are_ends ? Groups::Kind::ends : Groups::Kind::sizes};
  if (device != nullptr) return device->matmul(left, right, &rows, out.as_output(), options);
  released(threads, [&](const Context& context) {
    grouped_matmul(left, right, rows, out.as_output(), options, context);
  });
}

}  // namespace

void bind_matmul(nb::module_& module) {
  nb::class_<Prepacked>(module, "Prepacked")
      .def_prop_ro(
          "format",
          [](const Prepacked& p) { return p.is_dense() ? name(p.dtype()) : name(p.format()); })
      .def_prop_ro("is_dense", &Prepacked::is_dense)
      .def_prop_ro("shape", [](const Prepacked& p) { return to_tuple(p.shape()); })
      .def_prop_ro("nbytes", &Prepacked::bytes)
      .def("select", &Prepacked::operator[]);
  def(module, "pack", pack_operand);
  def(module, "matmul_shape", product_shape);
  def(module, "matmul", multiply);
}

}  // namespace nibblas::python
