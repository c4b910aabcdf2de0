#include "nibblas/compare.h"

#include <fmt/core.h>

#include <optional>

#include "commands.h"
#include "files.h"
#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

Tolerance parse_preset(std::string_view text) {
  if (text != "ascend") throw ValueError(fmt::format("unknown preset '{}': choose ascend", text));
  return kAscendTolerance;
}

void print(const Comparison& result, const Tolerance& tolerance) {
  const double ratio = static_cast<double>(result.misses) /
                       static_cast<double>(std::max<int64_t>(result.elements, 1));
  fmt::print("{} elements, {} mismatches at rtol {}, atol {}\n", result.elements, result.misses,
             tolerance.rtol, tolerance.atol);
  fmt::print("error ratio {:.6g} (allowed {}), largest error {:.9g}\n", ratio,
             tolerance.max_error_ratio, result.largest_error);
  for (const Miss& miss : result.first_misses) {
    fmt::print("at {}: expected {:.9g}, actual {:.9g}\n", to_string(miss.position), miss.expected,
               miss.actual);
  }
  fmt::print("{}\n", result.passed ? "test pass!" : "test failed");
}

class Compare : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Compare an output with a golden file. Exits with 0 if they match, 1 if not, and 2 on bad "
        "input",
        "nibblas compare output/output.bin output/golden.bin --dtype bf16 --preset ascend");
    flags.path("output", "The file to check", output_, Need::required);
    flags.path("golden", "The expected values", golden_, Need::required);
    flags.value("--dtype", "DTYPE", "fp32, bf16 or fp16", dtype_, parse_dtype, Need::required);
    flags.value("--shape", "MxN", "Report positions in this shape. Default: as a flat index",
                shape_, parse_shape);
    flags.value("--preset", "NAME", "ascend: sets the next three to 1e-3", preset_, parse_preset);
    flags.value("--rtol", "X", "Relative tolerance. Default: 0", rtol_, parse_number);
    flags.value("--atol", "X", "Absolute tolerance. Default: 0", atol_, parse_number);
    flags.value("--max-error-ratio", "X", "The share of elements that may miss. Default: 0", ratio_,
                parse_number);
    flags.value("--show", "N", "How many misses to list. Default: 10", listed_, parse_size);
  }

  int run() override {
    const auto bytes_for = [&](const Dims& shape) { return contiguous_bytes(dtype_, shape); };
    const Dims shape =
        shape_ ? *shape_ : Dims{MappedFile(golden_).size() * 8 / storage_bits(dtype_)};
    const MappedFile golden =
        map_raw(golden_, fmt::format("{} data", name(dtype_)), shape, bytes_for);
    const MappedFile output =
        map_raw(output_, fmt::format("the golden {} data", name(dtype_)), shape, bytes_for);
    const Tolerance tolerance{rtol_.value_or(preset_.rtol), atol_.value_or(preset_.atol),
                              ratio_.value_or(preset_.max_error_ratio)};
    const Comparison result =
        compare({output.data(), dtype_, shape}, {golden.data(), dtype_, shape}, tolerance, listed_);
    print(result, tolerance);
    return result.passed ? 0 : kMismatch;
  }

 private:
  std::string output_, golden_;
  DType dtype_ = DType::float32;
  std::optional<Dims> shape_;
  Tolerance preset_;
  std::optional<double> rtol_, atol_, ratio_;
  int64_t listed_ = 10;
};

}  // namespace

std::unique_ptr<Command> make_compare() { return std::make_unique<Compare>(); }

}  // namespace nibblas::cli
