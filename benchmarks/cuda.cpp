// The CUDA back end against cuBLAS and a device copy, in one run. scripts/check-cuda builds it.
//
//   cuda-benchmark [matmul | decode | quantize | permute]

#include "nibblas/cuda.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <format>
#include <functional>
#include <print>
#include <vector>

#include "cuda/device.h"
#include "cuda/runtime/status.h"
#include "nibblas/nibblas.h"
#include "nibblas/timing.h"

using namespace nibblas;

namespace {

constexpr int64_t kSide = 8192;

/// A job is this many calls and one wait. Their operands take turns, so none stays in the cache.
constexpr int kCalls = 16;
constexpr int kCopies = 8;

using Job = std::function<void(int copy)>;

/// Owns the device memory of one case.
class Memory {
 public:
  void* take(int64_t bytes, const void* contents = nullptr) {
    void* memory = buffers_.emplace_back(cuda::allocate(bytes, nullptr)).get();
    if (contents != nullptr) cuda::copy_and_wait(memory, contents, bytes, nullptr);
    return memory;
  }

  MutableTensorView tensor(DType dtype, const Dims& shape, const void* contents = nullptr) {
    return {take(contiguous_bytes(dtype, shape), contents), dtype, shape};
  }

  MutableBlockView blocks(const BlockTensor& x) {
    const BlockSpec& spec = x.spec();
    return {spec, take(spec.code_bytes(), x.codes.data), take(spec.scale_bytes(), x.scales),
            spec.format == Format::nvfp4 ? take(sizeof(float), x.global_scale.data) : nullptr};
  }

 private:
  std::vector<cuda::Buffer> buffers_;
};

/// The median seconds of one call of each.
std::pair<double, double> time_pair(const Job& ours, const Job& peer) {
  const auto repeated = [](const Job& job) {
    return [&job] {
      for (int i = 0; i < kCalls; ++i) job(i % kCopies);
      cuda::check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
    };
  };
  const std::vector<Timing> times = time_jobs({repeated(ours), repeated(peer)}, {.seconds = 0.3});
  return {times[0].median / kCalls, times[1].median / kCalls};
}

/// `bytes` counts what the job must read and write.
void against_copy(std::string_view label, int64_t bytes, const Job& job) {
  constexpr int64_t kCopied = 256 << 20;
  Memory memory;
  void* from = memory.take(kCopied);
  void* to = memory.take(kCopied);
  const auto [ours, copy] = time_pair(job, [&](int) {
    cuda::check(cudaMemcpyAsync(to, from, kCopied, cudaMemcpyDeviceToDevice), "cudaMemcpyAsync");
  });
  const double speed = static_cast<double>(bytes) / ours;
  std::println("{:44} {:8.1f} us {:6.0f} GB/s {:5.0f}% of a copy", label, ours * 1e6, speed * 1e-9,
               100 * speed / (2 * kCopied / copy));
}

/// cuBLAS gets both operands already expanded to bfloat16, with K inner.
void against_cublas(std::string_view label, cublasHandle_t handle, SampleData data, bool k_inner,
                    bool weight_only) {
  const BlockSpec inner{Format::mxfp4, {kSide, kSide}, 1};
  const BlockSpec outer{Format::mxfp4, {kSide, kSide}, 0};
  Memory memory;
  const BlockView a = memory.blocks(draw_operand(inner, Role::a, data, 1));
  const BlockView stored = memory.blocks(draw_operand(k_inner ? inner : outer, Role::b, data, 1));
  const BlockView b = k_inner ? stored.transposed() : stored;
  const MutableTensorView wide_a = memory.tensor(DType::bfloat16, inner.shape);
  const MutableTensorView wide_b = memory.tensor(DType::bfloat16, inner.shape);
  const MutableTensorView out = memory.tensor(DType::bfloat16, inner.shape);
  cuda::dequantize(a, wide_a, nullptr);
  cuda::dequantize(b.transposed(), wide_b, nullptr);

  const Operand left = weight_only ? Operand(TensorView(wide_a)) : Operand(a);
  const auto [ours, peer] =
      time_pair([&](int) { cuda::matmul(left, b, out, {}, nullptr); },
                [&](int) {
                  const float one = 1;
                  const float zero = 0;
                  if (cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, kSide, kSide, kSide, &one,
                                   wide_b.data, CUDA_R_16BF, kSide, wide_a.data, CUDA_R_16BF, kSide,
                                   &zero, out.data, CUDA_R_16BF, kSide, CUBLAS_COMPUTE_32F,
                                   CUBLAS_GEMM_DEFAULT) != CUBLAS_STATUS_SUCCESS)
                    throw Error("cublasGemmEx failed");
                });
  std::println("{:44} {:8.1f} us {:5.2f}x cuBLAS bf16, which takes {:.1f} us", label, ours * 1e6,
               peer / ours, peer * 1e6);
}

void time_few_rows(Format format, int64_t rows, int64_t columns, int64_t depth) {
  const BlockTensor weights =
      draw_operand({format, {columns, depth}}, Role::b, SampleData::gaussian, 1);
  const Tensor x =
      draw_operand(DType::bfloat16, {rows, depth}, 1, Role::a, SampleData::gaussian, 1);
  Memory memory;
  std::vector<BlockView> copies(kCopies);
  for (BlockView& copy : copies) copy = memory.blocks(weights).transposed();
  const TensorView a = memory.tensor(x.dtype, x.shape, x.data);
  const MutableTensorView out = memory.tensor(x.dtype, {rows, columns});
  against_copy(std::format("bf16 x {}, {} x {} x {}", name(format), rows, columns, depth),
               weights.spec().code_bytes() + weights.spec().scale_bytes(),
               [&](int copy) { cuda::matmul(a, copies[copy], out, {}, nullptr); });
}

void time_quantize(DType dtype, Format format, int axis) {
  const Tensor values = draw_operand(dtype, {kSide, kSide}, 1, Role::a, SampleData::gaussian, 1);
  const BlockTensor blocks({format, values.shape, axis});
  quantize(values, blocks);
  Memory memory;
  std::vector<std::pair<MutableTensorView, MutableBlockView>> copies(kCopies);
  for (auto& copy : copies)
    copy = {memory.tensor(dtype, values.shape, values.data), memory.blocks(blocks)};
  const int64_t bytes = values.bytes() + blocks.spec().code_bytes() + blocks.spec().scale_bytes();
  const std::string label = std::format("{}, {}, axis {}", name(dtype), name(format), axis);
  against_copy("quantize " + label, bytes,
               [&](int i) { cuda::quantize(copies[i].first, copies[i].second, {}, nullptr); });
  against_copy("dequantize " + label, bytes,
               [&](int i) { cuda::dequantize(copies[i].second, copies[i].first, nullptr); });
}

void time_permute(DType dtype, const Dims& shape, const Dims& axes) {
  Memory memory;
  std::vector<std::pair<TensorView, MutableTensorView>> copies(kCopies);
  for (auto& copy : copies)
    copy = {memory.tensor(dtype, shape), memory.tensor(dtype, permuted_shape(shape, axes))};
  against_copy(std::format("permute {} {} {}", name(dtype), to_string(shape), to_string(axes)),
               2 * contiguous_bytes(dtype, shape),
               [&](int i) { cuda::permute(copies[i].first, axes, copies[i].second, nullptr); });
}

void time_matmuls() {
  cublasHandle_t handle = nullptr;
  if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) throw Error("cublasCreate failed");
  for (const SampleData data : {SampleData::full, SampleData::gaussian, SampleData::student_t,
                                SampleData::outliers, SampleData::wide})
    against_cublas(std::format("mxfp4 x mxfp4, {}", name(data)), handle, data, true, false);
  against_cublas("mxfp4 x mxfp4, full, B stored [K, N]", handle, SampleData::full, false, false);
  against_cublas("bf16 x mxfp4, gaussian", handle, SampleData::gaussian, true, true);
  cublasDestroy(handle);
}

void time_decoding() {
  for (const int64_t rows : {1, 8, 16}) time_few_rows(Format::mxfp4, rows, 28672, kSide);
  time_few_rows(Format::nvfp4, 1, 28672, kSide);
  time_few_rows(Format::mxfp4, 1, kSide, kSide);
}

void time_quantizers() {
  for (const Format format : {Format::mxfp4, Format::mxfp8, Format::nvfp4, Format::hif4})
    time_quantize(DType::bfloat16, format, 1);
  time_quantize(DType::float32, Format::mxfp4, 1);
  time_quantize(DType::bfloat16, Format::mxfp4, 0);
}

void time_permutes() {
  for (const DType dtype : {DType::e2m1, DType::uint8, DType::bfloat16, DType::float32})
    time_permute(dtype, {kSide, kSide}, {1, 0});
  time_permute(DType::bfloat16, {8191, 8191}, {1, 0});
  time_permute(DType::bfloat16, {kSide, 64, 128}, {1, 0, 2});
}

void time_groups(std::string_view chosen) {
  cudaDeviceProp device{};
  cuda::check(cudaGetDeviceProperties(&device, cuda::current_device()), "cudaGetDeviceProperties");
  std::println("{}. Medians; sides are {} unless given.", device.name, kSide);
  const std::pair<std::string_view, void (*)()> groups[] = {{"matmul", time_matmuls},
                                                            {"decode", time_decoding},
                                                            {"quantize", time_quantizers},
                                                            {"permute", time_permutes}};
  for (const auto& [group, run] : groups) {
    if (chosen.empty() || chosen == group) run();
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    time_groups(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
