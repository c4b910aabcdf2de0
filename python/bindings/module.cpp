#include "bindings.h"
#include "nibblas/error.h"
#include "nibblas/machine.h"

NB_MODULE(_core, module) {
  using namespace nibblas;
  namespace nb = nanobind;

  // Unlike PyErr_SetString, PyErr_Format takes text that is not UTF-8, as a path may be.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ValueError& error) {
      PyErr_Format(PyExc_ValueError, "%s", error.what());
    } catch (const TypeError& error) {
      PyErr_Format(PyExc_TypeError, "%s", error.what());
    } catch (const FileError& error) {
      PyErr_Format(PyExc_OSError, "%s", error.what());
    }
  });
  // Tensors in module globals outlive this module at exit, which is no leak.
  nb::set_leak_warnings(false);

  module.attr("version") = version();
  module.def("dtype_name", [](std::string_view text) { return name(parse_dtype(text)); });
  module.def("formats", [] {
    nb::list names;
    for (const Format format : all_formats()) names.append(name(format));
    return names;
  });

  python::bind_array(module);
  python::bind_ascend(module);
  python::bind_blocks(module);
  python::bind_checkpoints(module);
  python::bind_matmul(module);
  python::bind_operators(module);
  python::bind_permute(module);
  python::bind_profile(module);
  python::bind_tune(module);
}
