# This folder also builds alone, against an installed nibblas.
cmake_minimum_required(VERSION 4.4)
project(nibblas-examples LANGUAGES CXX)
if(NOT TARGET nibblas::nibblas)
  find_package(nibblas REQUIRED)
endif()

add_executable(example-matmul matmul.cpp)
target_link_libraries(example-matmul PRIVATE nibblas::nibblas)
add_test(NAME example-matmul COMMAND example-matmul)
set_tests_properties(example-matmul PROPERTIES PASS_REGULAR_EXPRESSION "^192 192 192\n192 192 192\n$")
