// What only a GPU can show: streams, graphs, and sizes at which cuBLASLt picks other kernels.

#include <cuda_runtime_api.h>

#include "cuda/mirror.h"

namespace nibblas::test {
namespace {

TEST(CudaDevice, RunsOnAStreamAndInAGraph) {
  Dice dice(1);
  const Tensor x = random_floats(dice, DType::bfloat16, {40, 256});
  const BlockTensor q = random_blocks(dice, {Format::mxfp4, x.shape});
  const Tensor y = random_bytes(dice, DType::float32, {40, 40});
  const Tensor z = random_bytes(dice, DType::bfloat16, {256, 40});
  Mirror mirror;
  const MutableTensorView device_x = mirror(x);
  const MutableBlockView device_q = mirror(q);
  const MutableTensorView device_y = mirror(y);
  const MutableTensorView device_z = mirror(z);
  const auto run = [&](cudaStream_t stream) {
    cuda::quantize(device_x, device_q, {}, stream);
    cuda::matmul(BlockView(device_q), BlockView(device_q).transposed(), device_y, {}, stream);
    cuda::permute(device_x, {1, 0}, device_z, stream);
  };
  quantize(x, q);
  matmul(q, BlockView(q).transposed(), y);
  permute(x, {1, 0}, z);

  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  run(stream);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_TRUE(mirror.matches_host());

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  run(stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  cuda::fill_zeros(device_y.data, y.bytes(), stream);
  ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_TRUE(mirror.matches_host());
  EXPECT_EQ(cudaGraphExecDestroy(replay), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST(CudaLarge, ExactProductsOfSeveralPanels) {
  for (const SampleData data : {SampleData::full, SampleData::student_t, SampleData::outliers}) {
    const Drawn a = Drawn::blocks(Format::mxfp4, 2100, 8192, data, 1);
    const Drawn b = Drawn::blocks(Format::mxfp4, 8200, 8192, data, 2, false);
    EXPECT_TRUE(same_product(a.as_a(), b.as_b(), {}, DType::float32, {})) << name(data);
  }
  const Drawn wide = Drawn::blocks(Format::mxfp4, 1100, 8192, SampleData::wide, 3);
  const Drawn other = Drawn::blocks(Format::mxfp4, 1100, 8192, SampleData::wide, 4);
  EXPECT_TRUE(same_product(wide.as_a(), other.as_b(), {}, DType::float32, {}));
}

TEST(CudaLarge, WeightOnlyProducts) {
  const Drawn b = Drawn::blocks(Format::mxfp4, 8200, 2880, SampleData::full, 2);
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32}) {
    for (const int64_t rows : {1, 16, 17, 2100}) {
      const Drawn a = Drawn::dense(dtype, rows, 2880, SampleData::sample, 1);
      ASSERT_TRUE(sums_are_exact_in_float32(a.as_a(), b.as_b()));
      EXPECT_TRUE(same_product(a.as_a(), b.as_b(), {}, DType::float32, {})) << name(dtype);
    }
  }
}

TEST(CudaLarge, OffsetsPastFourGibibytes) {
  Dice dice(2);
  const Tensor x = random_bytes(dice, DType::uint8, {65568, 65552});
  const Tensor out(DType::uint8, x.shape.transposed());
  for (const auto& [axes, to] : {std::pair{Dims{1, 0}, MutableTensorView(out)},
                                 {Dims{0, 1}, MutableTensorView(out.data, x.dtype, x.shape)}}) {
    Mirror mirror;
    cuda::permute(mirror(x), axes, mirror(to), nullptr);
    permute(x, axes, to);
    EXPECT_TRUE(mirror.matches_host());
  }
}

}  // namespace
}  // namespace nibblas::test
