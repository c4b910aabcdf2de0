#include "nibblas/tune.h"

#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "released.h"

namespace nibblas::python {
namespace {

int64_t size_argument(nb::handle value, std::string_view what) {
  return argument<int>(value, what);
}

TuneRequest make_request(nb::handle m, nb::handle n, nb::handle k, nb::handle a, nb::handle b,
                         nb::handle c, nb::handle kernels, nb::handle group_count) {
  const auto text = [](nb::handle value, std::string_view what) {
    return optional_argument<std::string>(value, what).value_or("");
  };
  return {size_argument(m, "m"), size_argument(n, "n"),
          size_argument(k, "k"), text(kernels, "kernels"),
          text(a, "a"),          text(b, "b"),
          text(c, "c"),          optional_argument<int>(group_count, "group_count")};
}

TuneReport tune_chip(const TuneRequest& request, nb::handle chip_name) {
  const ascend::Chip chip = parsed(chip_name, "chip", ascend::find_chip);
  const nb::gil_scoped_release no_gil;
  return tune(chip, request);
}

/// Returns the report, and the exception of any signal handler that stopped the search. One that
/// came before the first timing leaves no report.
nb::tuple tune_cpu(const TuneRequest& request, nb::handle seconds, bool exhaustive, bool store,
                   nb::handle data, nb::handle accumulate, Threads threads) {
  TuneOptions options{.exhaustive = exhaustive, .store = store};
  options.seconds = optional_argument<double>(seconds, "seconds").value_or(options.seconds);
  options.data = optional_parsed(data, "data", parse_sample_data).value_or(options.data);
  options.accumulate =
      optional_parsed(accumulate, "accumulate", parse_accumulate).value_or(options.accumulate);
  std::optional<nb::python_error> interruption;
  std::optional<TuneReport> report;
  released(threads, [&](const Context& context) {
    options.should_stop = [&] {
      try {
        if (!interruption) context.between_tiles();
      } catch (nb::python_error& error) {
        interruption.emplace(std::move(error));
      }
      return interruption.has_value();
    };
    try {
      report = tune(request, options, {.threads = context.threads});
    } catch (const Error&) {
      if (!interruption) throw;
    }
  });
  return nb::make_tuple(std::move(report), interruption ? interruption->value() : nb::none());
}

}  // namespace

void bind_tune(nb::module_& module) {
  const nb::class_<TuneRequest> request(module, "TuneRequest");
  nb::class_<TuneCase>(module, "TuneCase")
      .def_ro("id", &TuneCase::id)
      .def_ro("microseconds", &TuneCase::microseconds)
      .def_ro("description", &TuneCase::description)
      .def_ro("tiling", &TuneCase::tiling);
  nb::class_<TuneReport>(module, "TuneReport")
      .def_ro("origin", &TuneReport::origin)
      .def_ro("cases", &TuneReport::cases)
      .def_ro("winner_id", &TuneReport::winner_id)
      .def_ro("candidates", &TuneReport::candidates)
      .def_ro("notes", &TuneReport::notes)
      .def("text", [](const TuneReport& report) { return to_string(report); })
      .def("write_csv",
           [](const TuneReport& report, const std::string& path) { write_csv(report, path); });
  def(module, "tune_request", make_request);
  def(module, "tune_chip", tune_chip);
  def(module, "tune_cpu", tune_cpu);
}

}  // namespace nibblas::python
