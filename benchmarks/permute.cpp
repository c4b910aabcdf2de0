// permute against a streaming copy of the same bytes, as a Markdown table.
//
//   permute-benchmark [CASES.csv [DTYPE]]
//
// The file has a heading and the columns dtype,shape,perm, with spaces between numbers. DTYPE
// replaces its dtypes. Without a file, the cases below are run.

#include <cmath>
#include <cstring>
#include <format>
#include <fstream>
#include <print>
#include <sstream>
#include <string>
#include <vector>

#include "nibblas/nibblas.h"
#include "streaming_copy.h"

namespace {

using namespace nibblas;

struct Case {
  DType dtype;
  Dims shape;
  Dims axes;
};

std::vector<Case> built_in_cases() {
  return {
      {DType::e2m1, {8192, 8192}, {1, 0}},
      {DType::e2m1, {16384, 16384}, {1, 0}},
      {DType::e2m1, {32, 5760, 2880}, {0, 2, 1}},
      {DType::e2m1, {8191, 8193}, {1, 0}},
      {DType::e2m1, {16383, 16385}, {1, 0}},
      {DType::e2m1, {31, 5759, 2881}, {0, 2, 1}},
      {DType::e2m1, {31, 5759, 2881}, {1, 0, 2}},
      {DType::e2m1, {32000000, 4}, {1, 0}},
      {DType::e2m1, {16, 8000000}, {1, 0}},
      {DType::uint8, {8192, 8192}, {1, 0}},
      {DType::float32, {5001, 4999}, {1, 0}},
      {DType::uint8, {16, 1080, 1920, 3}, {0, 3, 1, 2}},
      {DType::uint8, {16, 3, 1080, 1920}, {0, 2, 3, 1}},
      {DType::uint8, {12, 5000000}, {1, 0}},
      {DType::uint8, {5000, 5000, 3}, {1, 0, 2}},
      {DType::uint8, {250000, 17, 17}, {0, 2, 1}},
      {DType::float32, {6000000, 2, 2}, {0, 2, 1}},
      {DType::bfloat16, {8, 8, 8, 8, 8, 8, 8, 16}, {7, 6, 5, 4, 3, 2, 1, 0}},
      {DType::float32, {256, 256}, {1, 0}},
      {DType::uint8, {224, 224, 3}, {2, 0, 1}},
      {DType::float32, {32, 32}, {1, 0}},
      {DType::float32, {10, 10}, {1, 0}},
  };
}

Dims read_dims(std::istream& row) {
  std::string field;
  std::getline(row, field, ',');
  std::istringstream numbers(field);
  Dims dims;
  for (int64_t number = 0; numbers >> number;) dims.push_back(number);
  return dims;
}

std::vector<Case> read_cases(const char* path, const char* forced_dtype) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw FileError(std::format("cannot read {}", path));
  std::vector<Case> cases;
  while (std::getline(file, line)) {
    std::istringstream row(line);
    std::string dtype;
    if (!std::getline(row, dtype, ',')) continue;
    cases.push_back({parse_dtype(forced_dtype != nullptr ? forced_dtype : dtype), read_dims(row),
                     read_dims(row)});
  }
  if (cases.empty()) throw FileError(std::format("{} holds no cases", path));
  return cases;
}

/// Returns the speed as a share of the copy's.
double run(const Case& job) {
  const Tensor x(job.dtype, job.shape);
  const Tensor out(job.dtype, permuted_shape(job.shape, job.axes));
  std::memset(x.data, 0x5A, x.bytes());
  const int64_t bytes = std::min(x.bytes(), out.bytes());

  const std::vector<Timing> times = time_jobs(
      {[&] { permute(x, job.axes, out); }, [&] { streaming_copy(x.data, out.data, bytes); }},
      {.seconds = 0.05, .min_runs = 5});
  const double giga = 2e-9 * static_cast<double>(bytes);
  const double share = times[1].best / times[0].best;
  std::println("| {} {} by {} | {} | {:.2f} | {:.1f} | {:.1f} | {:.0f}% |", name(job.dtype),
               to_string(job.shape), to_string(job.axes),
               name(PermutePlan(job.dtype, job.shape, job.axes).strategy()), times[0].best * 1e6,
               giga / times[0].best, giga / times[1].best, 100 * share);
  std::fflush(stdout);
  return share;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<Case> cases =
      argc > 1 ? read_cases(argv[1], argc > 2 ? argv[2] : nullptr) : built_in_cases();
  std::println("{}, {} threads, {}\n", cpu_name(), available_threads(),
               name(Context().resolved_isa()));
  std::println("| Case | Strategy | Microseconds | GB/s | Copy GB/s | Of copy |");
  std::println("|---|---|--:|--:|--:|--:|");
  double log_sum = 0;
  double least = INFINITY;
  for (const Case& job : cases) {
    const double share = run(job);
    log_sum += std::log(share);
    least = std::min(least, share);
  }
  if (argc > 1) {
    std::println("\nGeometric mean {:.0f}% of the copy, least {:.0f}%",
                 100 * std::exp(log_sum / static_cast<double>(cases.size())), 100 * least);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
