if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "nibblas runs on x86-64 and AArch64 Linux")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

# An outer project's -ffast-math, or a fused multiply-add, would change results.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-fno-fast-math;-ffp-contract=off>")
# An outer project that names no build type still gets fast kernels.
add_compile_options($<$<CONFIG:>:-O3> $<$<CONFIG:>:-DNDEBUG>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-march=x86-64-v2>)
endif()
add_link_options(LINKER:--as-needed)

# A wheel's module and command each hold all they need, apart from the compiler's own libraries.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  set(nibblas_linkage STATIC)
  set(nibblas_fmt fmt::fmt-header-only)
else()
  set(nibblas_linkage SHARED)
  set(nibblas_fmt fmt::fmt)
endif()
