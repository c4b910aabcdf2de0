# A module of its own, so that the package imports on a machine without MPI.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
nanobind_add_module(_dist NB_SUPPRESS_WARNINGS module.cpp)
target_include_directories(_dist PRIVATE ../bindings ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_dist PRIVATE nibblas::dist)

if(SKBUILD)
  install(TARGETS _dist DESTINATION nibblas)
else()
  get_target_property(package _core LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(_dist PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
endif()
