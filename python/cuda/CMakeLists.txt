# A module of its own, so that the package imports on a machine without CUDA.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
nanobind_add_module(_cuda NB_SUPPRESS_WARNINGS module.cpp)
target_include_directories(_cuda PRIVATE ../bindings ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_cuda PRIVATE nibblas::cuda)

if(SKBUILD)
  set_target_properties(_cuda PROPERTIES INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
  install(TARGETS _cuda DESTINATION nibblas)
else()
  get_target_property(package _core LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
endif()
