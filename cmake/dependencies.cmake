# Each dependency is the system's package if there is one, or else a pinned download.
include(FetchContent)

function(nibblas_dependency package version repository tag apt_package)
  set(url https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz)
  FetchContent_Declare(${package} URL ${url} SYSTEM
                       SOURCE_SUBDIR not-built FIND_PACKAGE_ARGS ${version} CONFIG GLOBAL)
  string(TOUPPER ${package} upper)
  string(TOLOWER ${package} lower)

  # FetchContent retries for minutes and then names no remedy, so see first whether it can work.
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${FETCHCONTENT_BASE_DIR}/${lower}-src/CMakeLists.txt)
    find_package(${package} ${version} CONFIG QUIET GLOBAL)
    if(NOT ${package}_FOUND)
      file(DOWNLOAD ${url} TIMEOUT 60 INACTIVITY_TIMEOUT 10 STATUS status)
      list(POP_FRONT status code)
      if(NOT code EQUAL 0)
        message(FATAL_ERROR "nibblas needs ${package} ${version} or later, which is not installed "
                "and cannot be downloaded (${status}). Run scripts/install-deps, or:\n"
                "  sudo apt-get install ${apt_package}\n")
      endif()
    endif()
  endif()

  FetchContent_MakeAvailable(${package})
  if(${lower}_SOURCE_DIR)
    # Added here, not by FetchContent, to keep it static, unbuilt until needed and uninstalled.
    set(BUILD_SHARED_LIBS OFF)
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
    add_subdirectory(${${lower}_SOURCE_DIR} ${${lower}_BINARY_DIR} EXCLUDE_FROM_ALL SYSTEM)
  endif()
endfunction()

find_package(OpenMP REQUIRED COMPONENTS CXX)

# A cross build would find this machine's MPI, unless it is told of another.
set(nibblas_has_mpi OFF)
if(NIBBLAS_DIST AND (NOT CMAKE_CROSSCOMPILING OR MPI_CXX_COMPILER))
  find_package(MPI 3 QUIET COMPONENTS CXX)
  set(nibblas_has_mpi ${MPI_CXX_FOUND})
  if(NOT nibblas_has_mpi)
    message(STATUS "MPI was not found, so nibblas::dist is left out (scripts/install-deps mpi)")
  endif()
endif()

if(NOT TARGET hwy AND NOT TARGET hwy::hwy)
  set(BUILD_TESTING OFF)
  set(HWY_ENABLE_CONTRIB OFF)
  set(HWY_ENABLE_EXAMPLES OFF)
  set(HWY_ENABLE_TESTS OFF)
  nibblas_dependency(hwy 1.0.3 google/highway 1.4.0 libhwy-dev)
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  nibblas_dependency(nlohmann_json 3.11 nlohmann/json v3.12.0 nlohmann-json3-dev)
endif()
if(NIBBLAS_CLI AND NOT TARGET CLI11::CLI11)
  nibblas_dependency(CLI11 2.1 CLIUtils/CLI11 v2.7.2 libcli11-dev)
endif()
if(NIBBLAS_TESTS)
  nibblas_dependency(GTest 1.12 google/googletest v1.18.0 "libgtest-dev libgmock-dev")
  find_library(MPFR_LIBRARY mpfr)
  if(NOT MPFR_LIBRARY)
    message(FATAL_ERROR "The tests need MPFR:\n  sudo apt-get install libmpfr-dev\n")
  endif()
endif()
