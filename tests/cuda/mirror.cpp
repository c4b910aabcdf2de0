#include "cuda/mirror.h"

#include "formats/block_views.h"

namespace nibblas::test {

void* Mirror::moved(const void* data, intptr_t begin, intptr_t end) {
  const int64_t lead = reinterpret_cast<intptr_t>(data) - begin;
  const int64_t misalignment = begin % 16;
  if (begin == end) return const_cast<void*>(data);
  const cuda::Buffer buffer = cuda::allocate(misalignment + end - begin, nullptr);
  const Region& region = regions_.emplace_back(Region{cuda::bytes_of(data) - lead,
                                                      cuda::bytes_of(buffer.get()) + misalignment,
                                                      end - begin, buffer});
  cuda::copy_and_wait(region.device, region.host, region.bytes, nullptr);
  return region.device + lead;
}

template <class Void>
BasicTensorView<Void> Mirror::moved(BasicTensorView<Void> view) {
  const Footprint footprint = check_view(view, "a view");
  view.data = moved(view.data, footprint.begin, footprint.end);
  return view;
}

template <class Void>
BasicBlockView<Void> Mirror::moved(BasicBlockView<Void> view) {
  const Footprint scales = check_view(view, "a view")[1];
  view.codes = moved(view.codes);
  view.scales = moved(view.scales, scales.begin, scales.end);
  if (view.format == Format::nvfp4) view.global_scale = moved(view.global_scale);
  return view;
}

template TensorView Mirror::moved(TensorView);
template MutableTensorView Mirror::moved(MutableTensorView);
template BlockView Mirror::moved(BlockView);
template MutableBlockView Mirror::moved(MutableBlockView);

Operand Mirror::operand(const Operand& view) {
  if (const auto* dense = std::get_if<TensorView>(&view)) return moved(*dense);
  return moved(std::get<BlockView>(view));
}

MatmulOptions Mirror::options(MatmulOptions options) {
  if (options.bias) options.bias = moved(*options.bias);
  if (options.residual) options.residual = moved(*options.residual);
  return options;
}

testing::AssertionResult Mirror::matches_host() const {
  for (const Region& region : regions_) {
    std::vector<uint8_t> found(region.bytes);
    cuda::copy_and_wait(found.data(), region.device, region.bytes, nullptr);
    const auto [device, host] = std::mismatch(found.begin(), found.end(), region.host);
    if (device == found.end()) continue;
    return testing::AssertionFailure() << std::format(
               "byte {} of {} in array {} is {:#x} on the device and {:#x} on the CPU",
               device - found.begin(), region.bytes, &region - regions_.data(), *device, *host);
  }
  return testing::AssertionSuccess();
}

void Mirror::fetch() const {
  for (const Region& region : regions_)
    cuda::copy_and_wait(region.host, region.device, region.bytes, nullptr);
}

namespace {

void scramble(Dice& dice, void* data, int64_t bytes) {
  std::generate_n(cuda::bytes_of(data), bytes, [&] { return static_cast<uint8_t>(dice.bits()); });
}

}  // namespace

Tensor random_bytes(Dice& dice, DType dtype, const Dims& shape) {
  const Tensor tensor(dtype, shape);
  scramble(dice, tensor.data, tensor.bytes());
  return tensor;
}

BlockTensor random_blocks(Dice& dice, const BlockSpec& spec) {
  const BlockTensor tensor(spec);
  scramble(dice, tensor.codes.data, spec.code_bytes());
  scramble(dice, tensor.scales, spec.scale_bytes());
  if (spec.format != Format::nvfp4) return tensor;
  std::generate_n(static_cast<float*>(tensor.global_scale.data), element_count(spec.global_shape()),
                  [&] { return static_cast<float>(dice.between(1, 999)) / 77; });
  return tensor;
}

Tensor random_floats(Dice& dice, DType dtype, const Dims& shape) {
  const Tensor values(DType::float32, shape);
  std::generate_n(static_cast<float*>(values.data), element_count(shape),
                  [&] { return static_cast<float>(dice.between(-0xFFFFFF, 0xFFFFFF)) * 0x1p-22F; });
  const Tensor tensor(dtype, shape);
  cast(values, tensor);
  return tensor;
}

Drawn Drawn::blocks(Format format, int64_t rows, int64_t depth, SampleData data, uint64_t seed,
                    bool k_inner, ScaleLayout layout) {
  const BlockSpec spec{format, k_inner ? Dims{rows, depth} : Dims{depth, rows}, k_inner ? 1 : 0,
                       has_layout(format, layout, 2, 1) ? layout : ScaleLayout::ascend};
  return {draw_operand(spec, Role::a, data, seed), {}, k_inner};
}

Drawn Drawn::dense(DType dtype, int64_t rows, int64_t depth, SampleData data, uint64_t seed,
                   bool k_inner) {
  const Dims shape = k_inner ? Dims{rows, depth} : Dims{depth, rows};
  return {{}, draw_operand(dtype, shape, k_inner ? 1 : 0, Role::a, data, seed), k_inner};
}

Operand Drawn::oriented(bool transposed) const {
  if (tensor) return transposed ? TensorView(*tensor).transposed() : TensorView(*tensor);
  return transposed ? BlockView(*block_tensor).transposed() : BlockView(*block_tensor);
}

uint8_t& Drawn::scale(int64_t row, int64_t block) const {
  return cuda::bytes_of(block_tensor->scales)[row * block_tensor->scale_strides[0] + block];
}

void Drawn::fill_block(int64_t row, int64_t block, uint8_t byte) const {
  const int64_t first = row * block_tensor->codes.strides[0] / 2 + 16 * block;
  std::fill_n(cuda::bytes_of(block_tensor->codes.data) + first, 16, byte);
}

testing::AssertionResult same_product(const Operand& a, const Operand& b,
                                      const MatmulOptions& options, DType dtype,
                                      const cuda::PanelLimits& limits) {
  Dice dice(1);
  const Tensor out =
      random_bytes(dice, dtype, matmul_shape(shape_of(a), shape_of(b), options.activation));
  Mirror mirror;
  cuda::matmul(mirror.operand(a), mirror.operand(b), mirror(out), mirror.options(options), limits,
               nullptr);
  matmul(a, b, out, options, {.threads = 1});
  return mirror.matches_host() << " for " << to_string(shape_of(a)) << " x "
                               << to_string(shape_of(b));
}

}  // namespace nibblas::test
