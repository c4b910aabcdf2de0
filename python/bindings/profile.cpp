#include "nibblas/profile.h"

#include <nanobind/stl/shared_ptr.h>

#include "bindings.h"
#include "released.h"

namespace nibblas::python {
namespace {

void start(const std::shared_ptr<Profile>& profile) {
  if (active_profile()) fail("another profile is being recorded");
  active_profile() = profile;
}

}  // namespace

void bind_profile(nb::module_& module) {
  module.attr("active_profile") = nb::capsule(new std::shared_ptr<Profile>, kProfileCapsule);
  const auto no_gil = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Profile>(module, "Profile")
      .def(nb::new_([](nb::handle rank) {
             return std::make_shared<Profile>(optional_argument<int>(rank, "rank"));
           }),
           nb::arg().none())
      .def("start", start)
      .def("stop", [](const Profile&) { active_profile().reset(); })
      .def("summary", &Profile::summary, no_gil)
      .def(
          "write", [](const Profile& self, const std::string& folder) { self.write(folder); },
          no_gil);
}

}  // namespace nibblas::python
