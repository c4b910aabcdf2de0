add_library(streaming-copy STATIC streaming_copy.cpp streaming_read.cpp)
target_include_directories(streaming-copy PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(streaming-copy PRIVATE nibblas::nibblas)

add_executable(permute-benchmark permute.cpp)
target_link_libraries(permute-benchmark PRIVATE nibblas::nibblas streaming-copy)

add_executable(quantize-benchmark quantize.cpp)
target_link_libraries(quantize-benchmark PRIVATE nibblas::nibblas streaming-copy)

add_executable(corner-call corners/call.cpp)
target_link_libraries(corner-call PRIVATE nibblas::nibblas streaming-copy)

add_executable(tune-benchmark tune.cpp)
target_include_directories(tune-benchmark PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tune-benchmark PRIVATE nibblas::nibblas)

add_executable(real-matmul-benchmark real_matmul.cpp)
target_link_libraries(real-matmul-benchmark PRIVATE nibblas::nibblas)

if(NIBBLAS_ACLNN)
  add_executable(aclnn-benchmark aclnn.cpp)
  target_link_libraries(aclnn-benchmark PRIVATE nibblas::nibblas nibblas::aclnn)
endif()

find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  add_library(onednn-peer STATIC onednn.cpp)
  target_link_libraries(onednn-peer PUBLIC nibblas::nibblas DNNL::dnnl)
  # conda-forge's oneDNN brings a newer libstdc++, which is found only at run time.
  target_link_options(onednn-peer PUBLIC LINKER:--allow-shlib-undefined)

  add_executable(matmul-benchmark matmul.cpp)
  target_link_libraries(matmul-benchmark PRIVATE onednn-peer)

  add_executable(family-benchmark family.cpp)
  target_link_libraries(family-benchmark PRIVATE onednn-peer streaming-copy)
else()
  message(STATUS "oneDNN 3 was not found, so the matmul benchmarks are left out")
endif()
