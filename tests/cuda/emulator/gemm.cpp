// cublasLtMatmul, under the requirements that its manual lists.

#include "cuda/emulator/emulator.h"
#include "formats/dense.h"

namespace nibblas::cuda {
namespace {

void* checked_matrix(const void* data, int64_t rows, int64_t columns, int64_t leading, int bytes) {
  emulator::require(rows > 0 && columns > 0, "no matrix is empty");
  emulator::require(leading >= rows, "a leading dimension covers its column");
  emulator::require(leading * bytes % kAlignment == 0, "columns are as aligned as was promised");
  return emulator::access(data, ((columns - 1) * leading + rows) * bytes, kAlignment);
}

template <class Sum, class Stored, class Element>
void multiply(const Gemm& gemm, Element element) {
  for (int64_t j = 0; j < gemm.n; ++j) {
    for (int64_t i = 0; i < gemm.m; ++i) {
      Sum sum = 0;
      for (int64_t k = 0; k < gemm.k; ++k)
        sum += element(gemm.a, i * gemm.lda + k) * element(gemm.b, j * gemm.ldb + k);
      if constexpr (std::is_integral_v<Sum>)
        emulator::require(sum == static_cast<Stored>(sum), "a sum fits int32");
      static_cast<Stored*>(gemm.c)[j * gemm.ldc + i] = static_cast<Stored>(sum);
    }
  }
}

template <class T>
T element_at(const void* data, int64_t at) {
  return static_cast<const T*>(data)[at];
}

}  // namespace

void run_gemm(const Gemm& gemm, Stream) {
  emulator::activity.gemms.push_back(gemm);
  Gemm host = gemm;
  const int bytes = storage_bits(gemm.dtype) / 8;
  host.a = checked_matrix(gemm.a, gemm.k, gemm.m, gemm.lda, bytes);
  host.b = checked_matrix(gemm.b, gemm.k, gemm.n, gemm.ldb, bytes);
  host.c = checked_matrix(gemm.c, gemm.m, gemm.n, gemm.ldc, std::max(bytes, 4));
  if (gemm.dtype == DType::int8) {
    emulator::require(gemm.m % 4 == 0 && gemm.k % 4 == 0, "m and k of int8 are multiples of 4");
    return multiply<int64_t, int32_t>(
        host, [](const void* data, int64_t at) { return element_at<int8_t>(data, at); });
  }
  if (gemm.dtype == DType::float64) return multiply<double, double>(host, element_at<double>);
  multiply<float, float>(
      host, [&](const void* data, int64_t at) { return load_float(data, gemm.dtype, at); });
}

}  // namespace nibblas::cuda
