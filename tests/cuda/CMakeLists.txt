# One suite, linked to the emulator, and also to nibblas::cuda where that is built.
add_library(cuda-suite OBJECT
  bounded_test.cpp
  exact_test.cpp
  mirror.cpp
  permute_test.cpp
  quantize_test.cpp
)
target_include_directories(cuda-suite PUBLIC .. ${nibblas_SOURCE_DIR}/src)
target_link_libraries(cuda-suite PUBLIC nibblas::nibblas GTest::gmock_main)
target_compile_options(cuda-suite PRIVATE -O1)

add_library(cuda-emulator STATIC emulator/gemm.cpp emulator/launch.cpp emulator/memory.cpp
            emulator/threads.cpp $<TARGET_OBJECTS:nibblas-cuda-operators>)
target_include_directories(cuda-emulator PUBLIC .. ${nibblas_SOURCE_DIR}/src)
target_link_libraries(cuda-emulator PUBLIC nibblas::nibblas)
target_compile_options(cuda-emulator PRIVATE -O1)
set_target_properties(cuda-emulator PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_executable(nibblas-cuda-emulated-tests emulator/activity_test.cpp)
target_compile_options(nibblas-cuda-emulated-tests PRIVATE -O1)
target_link_libraries(nibblas-cuda-emulated-tests PRIVATE cuda-suite cuda-emulator)
add_test(NAME cuda-emulated COMMAND nibblas-cuda-emulated-tests --gtest_brief=1)
set_tests_properties(cuda-emulated PROPERTIES TIMEOUT 600)

# scripts/check-cuda runs these.
if(NIBBLAS_CUDA)
  add_executable(nibblas-cuda-tests device_test.cpp)
  target_compile_options(nibblas-cuda-tests PRIVATE -O1)
  target_link_libraries(nibblas-cuda-tests PRIVATE cuda-suite nibblas::cuda CUDA::cudart)

  add_executable(cuda-benchmark ../../benchmarks/cuda.cpp)
  target_include_directories(cuda-benchmark PRIVATE ${nibblas_SOURCE_DIR}/src)
  target_link_libraries(cuda-benchmark PRIVATE nibblas::cuda CUDA::cudart CUDA::cublas)
endif()

if(NIBBLAS_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  nanobind_add_module(_cuda_emulated NB_SUPPRESS_WARNINGS emulator/module.cpp)
  target_include_directories(_cuda_emulated PRIVATE ../../python/bindings ../../python/cuda)
  target_link_libraries(_cuda_emulated PRIVATE cuda-emulator)
  set_target_properties(_cuda_emulated PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${nibblas_BINARY_DIR}/python)
endif()
