add_executable(nibblas-cli
  bench.cpp
  command.cpp
  compare.cpp
  files.cpp
  info.cpp
  main.cpp
  matmul.cpp
  product.cpp
  sample.cpp
)
set_target_properties(nibblas-cli PROPERTIES OUTPUT_NAME nibblas)
target_link_libraries(nibblas-cli PRIVATE nibblas::nibblas CLI11::CLI11 ${nibblas_fmt})
