add_executable(nibblas-dist-bench main.cpp cases.cpp)
target_link_libraries(nibblas-dist-bench PRIVATE nibblas::dist fmt::fmt)
target_compile_options(nibblas-dist-bench PRIVATE -O1)
