if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # newer devices compile the second one's PTX
endif()
set(CMAKE_CUDA_STANDARD 20)  # nvcc's newest, so what the kernels include stays within it
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)  # so that a wheel bundles none of CUDA
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
