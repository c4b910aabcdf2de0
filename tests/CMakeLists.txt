add_library(nibblas-reference STATIC support/reference.cpp)
target_include_directories(nibblas-reference PUBLIC .)
target_link_libraries(nibblas-reference PRIVATE ${MPFR_LIBRARY})

add_executable(nibblas-spot-check support/spot_check.cpp)
target_link_libraries(nibblas-spot-check PRIVATE nibblas-reference)

add_executable(nibblas-tests
  ascend/model_test.cpp
  ascend/per_group_test.cpp
  ascend/permute_test.cpp
  copy/copy_test.cpp
  core/guard_page_test.cpp
  core/machine_test.cpp
  core/tensor_test.cpp
  core/threads_test.cpp
  io/conventions_test.cpp
  io/file_test.cpp
  io/parsers_test.cpp
  io/stored_test.cpp
  matmul/arguments_test.cpp
  matmul/batches_test.cpp
  matmul/concurrency_test.cpp
  matmul/contract_test.cpp
  matmul/memory_test.cpp
  matmul/pairs_test.cpp
  matmul/shapes_test.cpp
  matmul/tiers_test.cpp
  permute/move_test.cpp
  permute/plan_test.cpp
  profile/profile_test.cpp
  quantize/paths_test.cpp
  quantize/quantize_test.cpp
  sample/sample_test.cpp
  support/any_operand.cpp
  support/block_reference.cpp
  support/operands.cpp
  tune/tune_test.cpp
)
target_include_directories(nibblas-tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nibblas-tests PRIVATE nibblas::nibblas nibblas-reference GTest::gmock_main)

# Optimizing the tests further costs more time than it saves.
target_compile_options(nibblas-tests PRIVATE -O1)

include(GoogleTest)
gtest_discover_tests(nibblas-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)

if(NIBBLAS_ACLNN)
  add_subdirectory(aclnn)
endif()
