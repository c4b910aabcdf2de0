// Quantizing and dequantizing 8192 x 8192 against a streaming copy, and small calls, as Markdown
// tables. An argument keeps only the rows whose label contains it. Speed is the bytes of input and
// output over the time.

#include <cstdlib>
#include <format>
#include <memory>
#include <print>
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
    return std::format(" {:.1f} ({:.0f}%) |", 2e-9 * static_cast<double>(half) / timing.best,
                       100 * times[2].best / timing.best);
  };
  return cell(times[0]) + cell(times[1]);
}

void print_large_rows(std::string_view filter) {
  std::vector<std::pair<std::string, BlockSpec>> rows;
  for (const int axis : {1, 0}) {
    for (const Format format : all_formats()) {
      const std::string label = std::format("{}, {}", name(format), axis == 1 ? "last" : "first");
      BlockSpec spec{format, {8192, 8192}, axis};
      rows.emplace_back(label, spec);
      spec.global_scope = GlobalScope::row;
      if (format == Format::nvfp4 && axis == 1) rows.emplace_back(label + ", by row", spec);
    }
  }
  std::print(
      "| Format, axis | From float32 | To float32 | From bfloat16 | To bfloat16 |\n"
      "|---|--:|--:|--:|--:|\n");
  for (const auto& [label, spec] : rows) {
    if (!label.contains(filter)) continue;
    const std::string from_float32 = measure(spec, DType::float32);
    std::println("| {} |{}{}", label, from_float32, measure(spec, DType::bfloat16));
    std::fflush(stdout);
  }
}

/// Dequantizing mostly writes, and a machine may write no faster than half its copying rate.
void print_write_rate() {
  const Tensor x = gaussian(DType::float32, {8192, 8192});
  const Tensor y(x.dtype, x.shape);
  // Pages that were never written all map to one of zeros, which stays in the cache.
  const std::unique_ptr<void, void (*)(void*)> zeros(std::calloc(x.bytes(), 1), std::free);
  const std::vector<Timing> times =
      time_jobs({[&] { streaming_copy(x.data, y.data, x.bytes()); },
                 [&] { streaming_copy(zeros.get(), y.data, x.bytes()); }},
                {.seconds = 0.15, .min_runs = 5});
  const double gigabytes = 1e-9 * static_cast<double>(x.bytes());
  std::println("\nThe copy: {:.1f} GB/s. Writing alone: {:.1f} GB/s.",
               2 * gigabytes / times[0].best, gigabytes / times[1].best);
}

void print_small_rows(std::string_view filter) {
  const BlockSpec specs[] = {{Format::mxfp4, {2, 32}},
                             {Format::mxint8, {1, 2880}},
                             {Format::mxint8, {8, 2880}},
                             {Format::mxint8, {64, 2880}},
                             {Format::mxint8, {512, 2880}}};
  std::print(
      "\n| Microseconds | From float32 | To float32 | From bfloat16 | To bfloat16 |\n"
      "|---|--:|--:|--:|--:|\n");
  for (const BlockSpec& spec : specs) {
    std::string row =
        std::format("| {}, {} x {} |", name(spec.format), spec.shape[0], spec.shape[1]);
    if (!row.contains(filter)) continue;
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensor x = gaussian(dtype, spec.shape);
      const Tensor y(dtype, spec.shape);
      const BlockTensor q(spec);
      for (const Timing& timing :
           time_jobs({[&] { quantize(x, q); }, [&] { dequantize(q, y); }}, {.seconds = 0.05}))
        row += std::format(" {:.1f} |", 1e6 * timing.best);
    }
    std::println("{}", row);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::println("{}, {} threads, {}. GB/s, and the share of a streaming copy.\n", cpu_name(),
               available_threads(), name(Context().resolved_isa()));
  const std::string_view filter = argc > 1 ? argv[1] : "";
  print_large_rows(filter);
  print_write_rate();
  print_small_rows(filter);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
