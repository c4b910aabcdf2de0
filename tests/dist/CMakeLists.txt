add_executable(nibblas-dist-tests
  experts_test.cpp
  failures_test.cpp
  main.cpp
  operators_test.cpp
  soak_test.cpp
  support.cpp
  window_test.cpp
)
target_include_directories(nibblas-dist-tests PRIVATE ..)
target_link_libraries(nibblas-dist-tests PRIVATE nibblas::dist GTest::gmock)
# Their time goes to the library and to waiting, so they are built for a quick compile.
target_compile_options(nibblas-dist-tests PRIVATE -O0)

# Starting ranks is slow, so one launch runs everything, on groups of 1 to 8.
add_test(NAME dist COMMAND ${PROJECT_SOURCE_DIR}/scripts/launch 8 $<TARGET_FILE:nibblas-dist-tests>)
# Ranks that yield to each other crawl beside a busy process. Open MPI does not free all its memory.
set_tests_properties(dist PROPERTIES RUN_SERIAL ON TIMEOUT 600 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
