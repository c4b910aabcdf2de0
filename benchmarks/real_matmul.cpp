// Matmul on a real model's weights and activations (real_operands.py writes them), against Gaussian
// operands of the same shapes.

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <mutex>
#include <print>
#include <random>

#include "nibblas/nibblas.h"

namespace {

using namespace nibblas;

class TierTimes : public TraceSink {
 public:
  void record(const Span& span) noexcept override {
    if (span.stage != Stage::multiply) return;
    const std::scoped_lock lock(mutex_);
    const double seconds = std::chrono::duration<double>(span.end - span.begin).count();
    seconds_[span.method] += seconds;
    total_ += seconds;
  }

  std::string describe() const {
    std::string text;
    for (const auto& [tier, seconds] : seconds_) {
      text += std::format("{}{} {:.1f}%", text.empty() ? "" : ", ", tier, 100 * seconds / total_);
    }
    return text;
  }

 private:
  std::mutex mutex_;
  std::map<std::string_view, double> seconds_;
  double total_ = 0;
};

Tensor gaussian(const Dims& shape) {
  Tensor wide(DType::float32, shape);
  std::minstd_rand random(1);
  std::normal_distribution<float> normal;
  std::generate_n(static_cast<float*>(wide.data), element_count(shape),
                  [&] { return normal(random); });
  Tensor x(DType::bfloat16, shape);
  cast(wide, x);
  return x;
}

BlockTensor quantized(const TensorView& x, Format format) {
  BlockTensor q({format, x.shape});
  quantize(x, q);
  return q;
}

/// As docs/numerics.md defines them.
int64_t extreme_rows(const TensorView& x) {
  const Tensor wide(DType::float32, x.shape);
  cast(x, wide);
  const auto is_extreme = [](float v) {
    return v != 0 && (std::abs(v) < 0x1p-50F || std::abs(v) > 0x1p50F);
  };
  int64_t count = 0;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const float* values = static_cast<const float*>(wide.data) + row * x.shape[1];
    count += std::any_of(values, values + x.shape[1], is_extreme) ? 1 : 0;
  }
  return count;
}

struct Layer {
  std::string name;
  TensorView input;
  BlockView weight;
  Tensor gaussian_input;
  BlockTensor gaussian_weight;
};

std::vector<Layer> layers_of(const Checkpoint& operands) {
  std::vector<Layer> layers;
  for (const StoredTensor& tensor : operands.tensors) {
    if (!tensor.name.ends_with(".input")) continue;
    const std::string name = tensor.name.substr(0, tensor.name.rfind('.'));
    const TensorView input = tensor.dense();
    const BlockView weight = operands.at(name + ".weight").blocks();
    const auto alike = std::ranges::find_if(
        layers, [&](const Layer& layer) { return layer.weight.shape() == weight.shape(); });
    if (alike != layers.end()) {
      layers.push_back({name, input, weight, alike->gaussian_input, alike->gaussian_weight});
    } else {
      layers.push_back({name, input, weight, gaussian(input.shape),
                        quantized(gaussian(weight.shape()), weight.format)});
    }
  }
  return layers;
}

void compare_with_gaussian(const std::vector<Layer>& layers, std::optional<Format> format) {
  TierTimes tiers;
  double operations = 0;
  double real_seconds = 0;
  double gaussian_seconds = 0;
  std::pair<double, std::string> worst;
  for (const Layer& layer : layers) {
    const BlockTensor real_codes = quantized(layer.input, format.value_or(Format::mxfp4));
    const BlockTensor gaussian_codes = quantized(layer.gaussian_input, real_codes.format);
    const Operand real = format ? Operand(BlockView(real_codes)) : layer.input;
    const Operand drawn =
        format ? Operand(BlockView(gaussian_codes)) : TensorView(layer.gaussian_input);
    const BlockView drawn_weight = layer.gaussian_weight.transposed();
    const Tensor out(DType::bfloat16, {layer.input.shape[0], layer.weight.shape()[0]});
    const std::vector<Timing> times =
        time_jobs({[&] { matmul(real, layer.weight.transposed(), out); },
                   [&] { matmul(drawn, drawn_weight, out); }},
                  {.seconds = 0, .min_runs = 3});
    matmul(real, layer.weight.transposed(), out, {}, {.trace = &tiers});
    operations += 2.0 * static_cast<double>(element_count(out.shape) * layer.input.shape[1]);
    real_seconds += times[0].best;
    gaussian_seconds += times[1].best;
    worst = std::max(worst, {times[0].best / times[1].best, layer.name});
  }
  std::println("| {} | {:.0f} | {:.2f} | {:.2f} ({}) | {} |", format ? name(*format) : "bfloat16",
               operations / real_seconds * 1e-9, real_seconds / gaussian_seconds, worst.first,
               worst.second, tiers.describe());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw ValueError("usage: real-matmul-benchmark operands.safetensors");
  const Checkpoint operands = open_checkpoint(argv[1]);
  const std::vector<Layer> layers = layers_of(operands);
  int64_t rows = 0;
  int64_t extreme = 0;
  for (const Layer& layer : layers) {
    rows += layer.input.shape[0];
    extreme += extreme_rows(layer.input);
  }
  std::println("{} layers; {} of {} input rows are extreme\n", layers.size(), extreme, rows);
  std::println("| Activations | GOP/s | Time over Gaussian | Worst layer | Tiers, by time |");
  std::println("|---|--:|--:|---|---|");
  compare_with_gaussian(layers, {});
  compare_with_gaussian(layers, Format::mxint8);
  compare_with_gaussian(layers, Format::mxfp4);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
