# The operators need no toolkit. They run on runtime/, or on the tests' emulator.
add_library(nibblas-cuda-operators OBJECT
  aligned.cpp
  bounded.cpp
  copy.cpp
  float64.cpp
  folded.cpp
  matmul.cpp
  permute.cpp
  product.cpp
  quantize.cpp
)
target_include_directories(nibblas-cuda-operators PUBLIC ..)
target_link_libraries(nibblas-cuda-operators PUBLIC nibblas)
set_target_properties(nibblas-cuda-operators PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(NOT NIBBLAS_CUDA)
  return()
endif()

add_library(nibblas-cuda ${nibblas_linkage} runtime/gemm.cpp runtime/launch.cu runtime/memory.cpp
            $<TARGET_OBJECTS:nibblas-cuda-operators>)
add_library(nibblas::cuda ALIAS nibblas-cuda)
target_include_directories(nibblas-cuda PRIVATE ..)
# The kernels call std::min and the like. A fused multiply-add would change results.
target_compile_options(nibblas-cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--fmad=false;--ftz=false;--prec-div=true>")
target_link_libraries(nibblas-cuda PUBLIC nibblas PRIVATE CUDA::cudart CUDA::cublasLt)
set_target_properties(nibblas-cuda PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME cuda
  INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
