find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS
  bindings/array.cpp
  bindings/ascend.cpp
  bindings/blocks.cpp
  bindings/checkpoints.cpp
  bindings/matmul.cpp
  bindings/module.cpp
  bindings/operators.cpp
  bindings/permute.cpp
  bindings/profile.cpp
  bindings/tune.cpp
)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE nibblas::nibblas)

if(SKBUILD)
  install(TARGETS _core DESTINATION nibblas)
  install(TARGETS nibblas-cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # The package can be imported from <build>/python.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/nibblas)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS nibblas/*.py nibblas/*.pyi nibblas/torch)
  foreach(source ${sources})
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
