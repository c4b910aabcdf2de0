find_package(dnnl 3 CONFIG REQUIRED)

add_executable(matmul-benchmark matmul.cpp onednn.cpp)
target_include_directories(matmul-benchmark PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(matmul-benchmark PRIVATE nibblas::nibblas DNNL::dnnl fmt::fmt)
# conda-forge's oneDNN brings a newer libstdc++, which is found only at run time.
target_link_options(matmul-benchmark PRIVATE LINKER:--allow-shlib-undefined)
