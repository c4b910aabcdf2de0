# This folder builds alone, against an installed nibblas.
cmake_minimum_required(VERSION 4.4)
project(nibblas-tutorial LANGUAGES CXX)
find_package(nibblas REQUIRED COMPONENTS dist)
link_libraries(nibblas::dist)

add_executable(ring ring.cpp)

add_library(check-reduce-scatter OBJECT check_reduce_scatter.cpp)
foreach(step step1_unfused step2_window step3_rounds)
  add_executable(${step} ${step}.cpp $<TARGET_OBJECTS:check-reduce-scatter>)
endforeach()

add_library(check-all-gather OBJECT check_all_gather.cpp)
foreach(attempt exercise answer)
  add_executable(${attempt} ${attempt}.cpp $<TARGET_OBJECTS:check-all-gather>)
endforeach()
