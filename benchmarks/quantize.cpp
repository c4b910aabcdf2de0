// Quantizing and dequantizing 8192 x 8192 against a streaming copy, as a Markdown table. An
// argument keeps only the rows whose label contains it. Speed is the bytes of input and output over
// the time.

#include <fmt/core.h>

#include <random>
#include <string>

#include "nibblas/nibblas.h"
#include "streaming_copy.h"

namespace {

using namespace nibblas;

Tensor gaussian(DType dtype, const Dims& shape) {
  const Tensor row(DType::float32, {shape[0] + shape[1]});
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::generate_n(static_cast<float*>(row.data), row.shape[0], [&] { return normal(engine); });
  Tensor result(dtype, shape);
  cast({row.data, DType::float32, shape, {1, 1}}, result);
  return result;
}

/// The two cells for one dense type.
std::string measure(const BlockSpec& spec, DType dtype) {
  const Tensor x = gaussian(dtype, spec.shape);
  const Tensor y(dtype, spec.shape);
  const BlockTensor q(spec);
  const int64_t half = (x.bytes() + spec.code_bytes() + spec.scale_bytes()) / 2;
  const std::vector<Timing> times = time_jobs({[&] { quantize(x, q); }, [&] { dequantize(q, y); },
                                               [&] { streaming_copy(x.data, y.data, half); }},
                                              {.seconds = 0.15, .min_runs = 5});
  const auto cell = [&](const Timing& timing) {
    return fmt::format(" {:.1f} ({:.0f}%) |", 2e-9 * static_cast<double>(half) / timing.best,
                       100 * times[2].best / timing.best);
  };
  return cell(times[0]) + cell(times[1]);
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print("{}, {} threads, {}. GB/s, and the share of a streaming copy.\n\n", cpu_name(),
             available_threads(), name(Context().resolved_isa()));
  fmt::print(
      "| Format, axis | From float32 | To float32 | From bfloat16 | To bfloat16 "
      "|\n|---|--:|--:|--:|--:|\n");
  for (const int axis : {1, 0}) {
    for (const Format format : all_formats()) {
      const std::string label = fmt::format("{}, {}", name(format), axis == 1 ? "last" : "first");
      if (argc > 1 && label.find(argv[1]) == std::string::npos) continue;
      const BlockSpec spec{format, {8192, 8192}, axis};
      const std::string from_float32 = measure(spec, DType::float32);
      fmt::print("| {} |{}{}\n", label, from_float32, measure(spec, DType::bfloat16));
      std::fflush(stdout);
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
