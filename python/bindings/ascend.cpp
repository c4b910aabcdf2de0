#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "nibblas/ascend_model.h"

namespace nibblas::python {
namespace {

using ascend::Constants;
using ascend::Kernel;
using ascend::Prediction;

#define NIBBLAS_CONSTANT(name) {#name, &Constants::name}
constexpr std::pair<const char*, double Constants::*> kConstants[] = {
    NIBBLAS_CONSTANT(launch_us),
    NIBBLAS_CONSTANT(startup_us),
    NIBBLAS_CONSTANT(sync_cycles),
    NIBBLAS_CONSTANT(mac_step_cycles),
    NIBBLAS_CONSTANT(mac_fill_cycles),
    NIBBLAS_CONSTANT(mte1_step_cycles),
    NIBBLAS_CONSTANT(l1_conflict),
    NIBBLAS_CONSTANT(copy_fill_cycles),
    NIBBLAS_CONSTANT(copy_cycles),
    NIBBLAS_CONSTANT(row_cycles),
    NIBBLAS_CONSTANT(copy_rate),
    NIBBLAS_CONSTANT(miss_rate),
    NIBBLAS_CONSTANT(memory_efficiency),
    NIBBLAS_CONSTANT(lockstep_rate),
    NIBBLAS_CONSTANT(overlap_power),
    NIBBLAS_CONSTANT(fixpipe_rate),
    NIBBLAS_CONSTANT(scalar_norm_cycles),
    NIBBLAS_CONSTANT(scalar_dynamic_cycles),
    NIBBLAS_CONSTANT(scalar_constant_cycles),
    NIBBLAS_CONSTANT(scalar_direct_cycles)};
#undef NIBBLAS_CONSTANT

nb::dict get_constants(const Kernel& kernel) {
  nb::dict values;
  for (const auto& [name, member] : kConstants) values[name] = kernel.chip.constants.*member;
  return values;
}

void set_constant(Kernel& kernel, std::string_view name, nb::handle value) {
  const auto number = argument<double>(value, name);
  if (!(number >= 1e-6 && number <= 1e6)) fail("{} must be 1e-6 to 1e6, not {}", name, number);
  for (const auto& [known, member] : kConstants) {
    if (name != known) continue;
    kernel.chip.constants.*member = number;
    return;
  }
  fail("'{}' is not one of the model's constants", name);
}

void bind_prediction(nb::module_& module) {
  nb::class_<Prediction> type(module, "AscendPrediction");
  type.def_ro("task_us", &Prediction::task_us)
      .def_ro("aicore_us", &Prediction::aicore_us)
      .def_ro("mac_us", &Prediction::mac_us)
      .def_ro("scalar_us", &Prediction::scalar_us)
      .def_ro("mte1_us", &Prediction::mte1_us)
      .def_ro("mte2_us", &Prediction::mte2_us)
      .def_ro("fixpipe_us", &Prediction::fixpipe_us)
      .def_ro("peak_us", &Prediction::peak_us)
      .def_ro("bottleneck", &Prediction::bottleneck)
      .def_ro("busy_cores", &Prediction::busy_cores)
      .def_ro("data_transfers", &Prediction::data_transfers)
      .def_ro("scale_transfers", &Prediction::scale_transfers)
      .def_ro("read_bytes", &Prediction::read_bytes)
      .def_ro("missed_bytes", &Prediction::missed_bytes)
      .def_prop_ro("l1_bytes", [](const Prediction& p) { return p.buffers.l1; })
      .def_prop_ro("l0a_bytes", [](const Prediction& p) { return p.buffers.l0a; })
      .def_prop_ro("l0b_bytes", [](const Prediction& p) { return p.buffers.l0b; })
      .def_prop_ro("l0c_bytes", [](const Prediction& p) { return p.buffers.l0c; })
      .def_prop_ro("transfer_bytes", [](const Prediction& p) { return p.buffers.transfer; });
}

}  // namespace

void bind_ascend(nb::module_& module) {
  const auto no_gil = nb::call_guard<nb::gil_scoped_release>();
  bind_prediction(module);
  nb::class_<Kernel>(module, "AscendKernel")
      .def(nb::init<>())
      .def("set", ascend::set_parameter)
      .def("set_constant", set_constant, nb::arg(), nb::arg().none())
      .def("constants", get_constants)
      .def("chip", [](const Kernel& kernel) { return kernel.chip.name; })
      .def("propose", ascend::propose, no_gil)
      .def("predict", ascend::predict, no_gil)
      .def("to_json", ascend::to_json, no_gil)
      .def("to_flags", [](const Kernel& kernel) { return to_flags(kernel); })
      .def("to_constexpr", ascend::to_constexpr);
  module.def(
      "describe_ascend", [](const std::vector<Kernel>& all) { return describe(all); }, no_gil);
  module.def(
      "write_ascend_profile",
      [](const std::vector<Kernel>& all, const std::string& folder) { write_profile(all, folder); },
      no_gil);
  module.def("ascend_chips", [] {
    nb::list names;
    for (const ascend::Chip& chip : ascend::chips()) {
      if (chip.cube_cores > 0) names.append(chip.name);
    }
    return names;
  });
}

}  // namespace nibblas::python
