add_executable(nibblas-dist-bench main.cpp cases.cpp experts.cpp)
target_link_libraries(nibblas-dist-bench PRIVATE nibblas::dist)
