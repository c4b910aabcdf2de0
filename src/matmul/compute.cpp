#include "matmul/compute.h"

#include "core/names.h"
#include "matmul/bounded/direct.h"
#include "matmul/bounded/integers.h"
#include "matmul/kernel_table.h"
#include "simd/dispatch.h"

namespace nibblas {
namespace {

constexpr ComputeType kComputeTypes[] = {{"int8_exact", 1, 2048, 256},
                                         {"int8", 1, 3072, 192},
                                         {"bfloat16", 2, 512, 128},
                                         {"float32", 4, 512, 64},
                                         {"float64", 8, 512, 32}};
constexpr Named kAccumulations[] = {{"fast", "float32"}, {"exact"}};

bool fits_bfloat16(const Matrix& matrix) {
  return matrix.dtype != DType::float32 && matrix.dtype != DType::float16;
}

}  // namespace

std::string_view name(Accumulate accumulate) { return row_of(kAccumulations, accumulate).name; }

Accumulate parse_accumulate(std::string_view text) {
  return parse_name<Accumulate>(kAccumulations, text, "accumulate");
}

const ComputeType& describe(Compute compute) { return row_of(kComputeTypes, compute); }

Compute choose_compute(Isa isa, const Matrix& a, const Matrix& b, Accumulate accumulate) {
  if (a.is_mxfp4() && b.is_mxfp4()) return Compute::int8_exact;
  if (accumulate == Accumulate::exact) return Compute::float64;
  const KernelRow kernels = kernels_for(isa);
  if (const int largest = largest_int8(a) * largest_int8(b); largest > 0) {
    // A paired kernel sums half of each run in an int16.
    const int half_run = run_length(isa, Compute::int8, a, b) / 2;
    if (!kernels.integers.exact.paired || largest * half_run <= INT16_MAX) return Compute::int8;
  }
  const bool both_fit = fits_bfloat16(a) && fits_bfloat16(b);
  return kernels.bfloat16 != nullptr && both_fit ? Compute::bfloat16 : Compute::float32;
}

Survey survey_for(Compute compute, const Matrix& a, const Matrix& b) {
  if (compute == Compute::int8_exact) return {.zero_blocks = true};
  return {.extremes = compute != Compute::float64 && (a.format != nullptr || b.format != nullptr)};
}

int run_length(Isa isa, Compute compute, const Matrix& a, const Matrix& b) {
  if (compute <= Compute::int8) return std::min(a.format->block_size, b.format->block_size);
  if (has_avx512(isa)) return compute == Compute::float64 ? 4 * kBlock : 8 * kBlock;
  if (compute == Compute::float64) return 2 * kBlock;
  // There the direct kernel applies MXFP4's scales to whole runs.
  return a.is_mxfp4() || b.is_mxfp4() ? kBlock : 2 * kBlock;
}

bool is_expanded(const Matrix& matrix, Compute compute) {
  return (compute == Compute::bfloat16 && matrix.dtype == DType::bfloat16) ||
         (compute == Compute::float32 && matrix.dtype == DType::float32);
}

bool is_direct(Isa isa, Compute compute, const Matrix& b, int64_t rows) {
  return direct_shape(isa, compute, b, rows).rows > 0;
}

}  // namespace nibblas
