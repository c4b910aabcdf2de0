#include "nibblas/permute.h"

#include "bindings.h"
#include "core/check.h"
#include "core/views.h"
#include "device.h"
#include "nibblas/ascend.h"
#include "released.h"

namespace nibblas::python {
namespace {

void permute_array(const Array& x, nb::handle axes, const Array& out, Threads threads) {
  const Dims order = to_dims(axes, "axes");
  if (const Device* device = device_of(threads))
    return device->permute(x.view, order, out.as_output());
  released(threads,
           [&](const Context& context) { permute(x.view, order, out.as_output(), context); });
}

/// One call instead of three, since NumPy itself takes under a microsecond on a small array.
void permute_numpy(nb::handle x, nb::handle axes, nb::handle out, std::string_view dtype,
                   Threads threads) {
  permute_array(from_numpy(x, dtype, "x"), axes, from_numpy(out, dtype, "out"), threads);
}

Blocks permute_blocks(const Blocks& x, nb::handle axes, const Blocks* out, Threads threads) {
  const Dims order = to_dims(axes, "axes");
  if (const Device* device = device_of(threads)) {
    Blocks result = out != nullptr ? *out : device->allocate(permuted_spec(x.view, order));
    device->permute(x.view, order, result.as_output());
    return result;
  }
  Blocks result = out != nullptr ? *out : Blocks::owning(BlockTensor(permuted_spec(x.view, order)));
  released(threads,
           [&](const Context& context) { permute(x.view, order, result.as_output(), context); });
  return result;
}

/// The caller has checked the shapes and types against the plan's.
void run_plan(const PermutePlan& plan, const Array& x, const Array& out, Threads threads) {
  if (!is_contiguous(x.view) || !is_contiguous(out.view))
    fail("a plan is for contiguous arrays: use permute() for strided ones");
  released(threads,
           [&](const Context& context) { plan.run(x.view.data, out.as_output().data, context); });
}

}  // namespace

void bind_permute(nb::module_& module) {
  def(module, "permute", permute_array);
  def(module, "permute_numpy", permute_numpy);
  def(module, "permute_blocks", permute_blocks);
  def(module, "run_permute_plan", run_plan);
  def(
      module, "permuted_shape", +[](nb::handle shape, nb::handle axes) {
        return to_tuple(permuted_shape(to_dims(shape, "shape"), to_dims(axes, "axes")));
      });
  module.def("predict_permute", [](std::string_view chip, std::string_view dtype, nb::handle shape,
                                   nb::handle axes) {
    return to_string(ascend::predict_permute(ascend::find_chip(chip), parse_dtype(dtype),
                                             to_dims(shape, "shape"), to_dims(axes, "axes")));
  });
  nb::class_<PermutePlan>(module, "PermutePlan")
      .def(nb::new_([](std::string_view dtype, nb::handle shape, nb::handle axes) {
        return PermutePlan(parse_dtype(dtype), to_dims(shape, "shape"), to_dims(axes, "axes"));
      }))
      .def("explain", &PermutePlan::explain);
}

}  // namespace nibblas::python
