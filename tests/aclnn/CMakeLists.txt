enable_language(C)

add_executable(aclnn-runtime-test runtime_test.c)
target_link_libraries(aclnn-runtime-test PRIVATE nibblas::aclnn)
# The C++ compiler links it, so that a sanitizer build gets its runtime.
set_target_properties(aclnn-runtime-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
add_test(NAME aclnn-runtime-test COMMAND aclnn-runtime-test)

add_executable(aclnn-tests conversions_test.cpp grouped_test.cpp matmul_test.cpp quantize_test.cpp support.cpp)
target_include_directories(aclnn-tests PRIVATE ..)
target_link_libraries(aclnn-tests PRIVATE nibblas::aclnn GTest::gtest_main)
# They run for a moment, and optimising them would take many times as long.
target_compile_options(aclnn-tests PRIVATE -O0)
gtest_discover_tests(aclnn-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
