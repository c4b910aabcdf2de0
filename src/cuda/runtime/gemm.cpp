#include <cublasLt.h>

#include "core/check.h"
#include "cuda/device.h"
#include "cuda/runtime/per_device.h"

namespace nibblas::cuda {
namespace {

constexpr uint64_t kGemmWorkspaceBytes = 32 << 20;  // what NVIDIA recommends for Hopper

void check_cublas(cublasStatus_t status, std::string_view what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("{} failed: {}", what, cublasLtGetStatusString(status));
}

cublasLtHandle_t create_handle() {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

struct GemmTypes {
  cudaDataType_t operands;
  cudaDataType_t sums;
  cublasComputeType_t compute;
};

/// The pedantic types rule out TF32 and emulation, whatever the environment asks for.
GemmTypes types_for(DType dtype) {
  switch (dtype) {
    case DType::int8: return {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I};
    case DType::bfloat16: return {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F};
    case DType::float16: return {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F};
    case DType::float32: return {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC};
    default: return {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F_PEDANTIC};
  }
}

/// Alpha, of the type of the sums.
const void* one_in(cudaDataType_t type) {
  static constexpr int32_t kInteger = 1;
  static constexpr float kFloat = 1;
  static constexpr double kDouble = 1;
  if (type == CUDA_R_32I) return &kInteger;
  if (type == CUDA_R_32F) return &kFloat;
  return &kDouble;
}

cublasLtMatmulDescOpaque_t operation_for(const GemmTypes& types) {
  cublasLtMatmulDescOpaque_t operation{};
  check_cublas(cublasLtMatmulDescInit(&operation, types.compute, types.sums),
               "cublasLtMatmulDescInit");
  const int32_t transposed = CUBLAS_OP_T;
  check_cublas(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                              sizeof transposed),
               "cublasLtMatmulDescSetAttribute");
  return operation;
}

cublasLtMatrixLayoutOpaque_t layout_for(cudaDataType_t type, int64_t rows, int64_t columns,
                                        int64_t leading) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_cublas(cublasLtMatrixLayoutInit(&layout, type, rows, columns, leading),
               "cublasLtMatrixLayoutInit");
  return layout;
}

cublasLtMatmulPreferenceOpaque_t search_limits() {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check_cublas(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value),
                 "cublasLtMatmulPreferenceSetAttribute");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kGemmWorkspaceBytes);
  // The search would otherwise count on 256.
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{kAlignment});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t{kAlignment});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t{kAlignment});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t{kAlignment});
  return preference;
}

}  // namespace

void run_gemm(const Gemm& gemm, Stream stream) {
  const cublasLtHandle_t handle = per_device<create_handle>();
  const GemmTypes types = types_for(gemm.dtype);
  auto operation = operation_for(types);
  auto a = layout_for(types.operands, gemm.k, gemm.m, gemm.lda);
  auto b = layout_for(types.operands, gemm.k, gemm.n, gemm.ldb);
  auto c = layout_for(types.sums, gemm.m, gemm.n, gemm.ldc);
  auto preference = search_limits();

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle, &operation, &a, &b, &c, &c,
                                                               &preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || (status == CUBLAS_STATUS_SUCCESS && found == 0)) {
    fail<DeviceError>("cuBLASLt has no {} kernel for {} x {} x {}", name(gemm.dtype), gemm.m,
                      gemm.n, gemm.k);
  }
  check_cublas(status, "cublasLtMatmulAlgoGetHeuristic");
  check_cublas(best.state, "choosing a cuBLASLt kernel");
  const Buffer workspace = allocate(static_cast<int64_t>(best.workspaceSize), stream);
  static constexpr double kZero = 0;  // in each type
  check_cublas(
      cublasLtMatmul(handle, &operation, one_in(types.sums), gemm.a, &a, gemm.b, &b, &kZero, gemm.c,
                     &c, gemm.c, &c, &best.algo, workspace.get(), best.workspaceSize, stream),
      "cublasLtMatmul");
}

}  // namespace nibblas::cuda
