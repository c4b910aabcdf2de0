# The GPU tests and benchmark alone, with every dependency taken as source from the folder KIT, which
# scripts/check-cuda fills. nibblas uses only the headers of Highway.
cmake_minimum_required(VERSION 3.25)
project(nibblas-cuda-check LANGUAGES CXX)

foreach(target hwy::hwy fmt::fmt nlohmann_json::nlohmann_json)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${KIT}/include)
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
add_subdirectory(${KIT}/googletest googletest EXCLUDE_FROM_ALL SYSTEM)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(NIBBLAS_CUDA ON)
set(NIBBLAS_ACLNN OFF)
set(NIBBLAS_DIST OFF)
set(NIBBLAS_INSTALL OFF)
include(../../../cmake/cuda.cmake)
add_subdirectory(../../.. nibblas)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-ffp-contract=off)
add_subdirectory(.. tests)
