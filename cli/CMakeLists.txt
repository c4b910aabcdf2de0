add_executable(nibblas-cli
  bench.cpp
  command.cpp
  compare.cpp
  convert.cpp
  dequantize.cpp
  group_flags.cpp
  info.cpp
  input_flags.cpp
  inputs.cpp
  inspect.cpp
  location.cpp
  main.cpp
  matmul.cpp
  model.cpp
  output.cpp
  permute.cpp
  product.cpp
  progress.cpp
  quantize.cpp
  raw.cpp
  recode_job.cpp
  sample.cpp
  text.cpp
  tune.cpp
)
set_target_properties(nibblas-cli PROPERTIES OUTPUT_NAME nibblas)
target_link_libraries(nibblas-cli PRIVATE nibblas::nibblas CLI11::CLI11 ${nibblas_fmt})
