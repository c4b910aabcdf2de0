if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "nibblas runs on x86-64 and AArch64 Linux")
endif()

# Cross compilers come out later, and GCC 15's will do.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16
   AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "nibblas needs GCC 16, and ${CMAKE_CXX_COMPILER} is "
          "${CMAKE_CXX_COMPILER_VERSION}. Name another compiler in CXX.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and scanning would turn unity builds off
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
else()
  set(nibblas_linkage SHARED)
endif()
