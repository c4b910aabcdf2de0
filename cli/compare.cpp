#include "nibblas/compare.h"

#include <array>
#include <format>
#include <map>
#include <optional>
#include <print>

#include "commands.h"
#include "inputs.h"
#include "nibblas/recode.h"
#include "text.h"

namespace nibblas::cli {
namespace {

Tolerance parse_tolerance(std::string_view text) {
  if (text != "ascend") throw ValueError(std::format("unknown preset '{}': choose ascend", text));
  return kAscendTolerance;
}

void print(const Comparison& result, const Tolerance& tolerance) {
  const double ratio = static_cast<double>(result.misses) /
                       static_cast<double>(std::max<int64_t>(result.elements, 1));
  std::println("{} elements, {} mismatches at rtol {}, atol {}", result.elements, result.misses,
               tolerance.rtol, tolerance.atol);
  std::println("error ratio {:.6g} (allowed {}), largest error {:.9g}", ratio,
               tolerance.max_error_ratio, result.largest_error);
  for (const Miss& miss : result.first_misses) {
    std::println("at {}: expected {:.9g}, actual {:.9g}", to_string(miss.position), miss.expected,
                 miss.actual);
  }
}

class Compare : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Compare an output with a golden file. Exits with 0 if they match, 1 if not, and 2 on bad "
        "input",
        "nibblas compare output/output.bin output/golden.bin --dtype bf16 --preset ascend");
    flags.value("output", "PATH[:NAME]", "The tensor or checkpoint to check", output_,
                parse_location, Need::required);
    flags.value("golden", "PATH[:NAME]", "The expected values", golden_, parse_location,
                Need::required);
    flags.value("--dtype", "DTYPE", "The element type, if a file does not say", dtype_,
                parse_dtype);
    flags.value("--shape", "MxN", "The shape of raw files. Default: flat", shape_, parse_shape);
    flags.value("--preset", "NAME", "ascend: sets the next three to 1e-3", preset_,
                parse_tolerance);
    flags.value("--rtol", "X", "Relative tolerance. Default: 0", rtol_, parse_number);
    flags.value("--atol", "X", "Absolute tolerance. Default: 0", atol_, parse_number);
    flags.value("--max-error-ratio", "X", "The share of elements that may miss. Default: 0", ratio_,
                parse_number);
    flags.value("--show", "N", "How many misses to list. Default: 10", listed_, parse_size);
    flags.context(context_);
  }

  int run() override {
    const bool passed = output_.is_whole_checkpoint() && golden_.is_whole_checkpoint()
                            ? compare_checkpoints()
                            : compare_tensors();
    std::println("{}", passed ? "test pass!" : "test failed");
    return passed ? 0 : kMismatch;
  }

 private:
  Tolerance tolerance() const {
    return {rtol_.value_or(preset_.rtol), atol_.value_or(preset_.atol),
            ratio_.value_or(preset_.max_error_ratio)};
  }

  /// A raw file takes the other's shape. A wide --dtype is then its alone, as only bytes are
  /// untyped.
  InputFlags flags_for(const Location& file, const Location& other,
                       std::optional<Dims> shape) const {
    if (file.kind != FileKind::raw) {
      const bool is_the_others = other.kind == FileKind::raw && dtype_ && storage_bits(*dtype_) > 8;
      return {file, is_the_others ? std::nullopt : dtype_, shape_};
    }
    const DType dtype = needed(dtype_, "--dtype", file);
    if (shape_) shape = shape_;
    return {file, dtype,
            shape ? *shape : Dims{MappedFile(file.path).size() * 8 / storage_bits(dtype)}};
  }

  bool compare_tensors() const {
    Inputs inputs;
    const bool golden_leads = golden_.kind != FileKind::raw || output_.kind == FileKind::raw;
    const Location& leader = golden_leads ? golden_ : output_;
    const Location& follower = golden_leads ? output_ : golden_;
    const StoredTensor first = inputs.open(flags_for(leader, follower, {}));
    const StoredTensor second = inputs.open(flags_for(follower, leader, shape_of(first.spec)));
    return golden_leads ? compare_pair(second, first) : compare_pair(first, second);
  }

  bool compare_pair(const StoredTensor& output, const StoredTensor& golden) const {
    const Comparison result = compare(output, golden, tolerance(), listed_, context_);
    print(result, tolerance());
    return result.passed;
  }

  /// Tensors are paired by name, unless each side has just one.
  bool compare_checkpoints() const {
    Inputs inputs;
    const Checkpoint golden = inputs.open_whole(golden_);
    const Checkpoint output = inputs.open_whole(output_);
    if (golden.tensors.size() == 1 && output.tensors.size() == 1) return compare_tensors();
    if (dtype_ || shape_)
      throw ValueError("--dtype and --shape are for one tensor, not checkpoints");

    std::map<std::string_view, std::array<const StoredTensor*, 2>> pairs;
    for (const StoredTensor& tensor : output.tensors) pairs[tensor.name][0] = &tensor;
    for (const StoredTensor& tensor : golden.tensors) pairs[tensor.name][1] = &tensor;
    size_t failures = 0;
    for (const auto& [name, pair] : pairs) {
      const std::string fault = find_fault(pair[0], pair[1]);
      if (fault.empty()) continue;
      ++failures;
      std::println("{}: {}", printable(name), printable(fault));
    }
    std::println("{}, {} failed at rtol {}, atol {}", counted(pairs.size(), "tensor"), failures,
                 tolerance().rtol, tolerance().atol);
    return failures == 0;
  }

  /// Empty if the two match.
  std::string find_fault(const StoredTensor* output, const StoredTensor* golden) const {
    if (!output || !golden) return "only in " + (output ? output_ : golden_).text;
    if (!can_compare(output->spec, golden->spec)) {
      return std::format("expected {}, actual {}", to_string(golden->spec),
                         to_string(output->spec));
    }
    const Comparison result = compare(*output, *golden, tolerance(), 0, context_);
    if (result.passed) return "";
    std::string misses = std::format("{} of {} elements miss", result.misses, result.elements);
    if (!has_float_values(golden->spec)) return misses;
    return std::format("{}, largest error {:.9g}", misses, result.largest_error);
  }

  Location output_, golden_;
  std::optional<DType> dtype_;
  std::optional<Dims> shape_;
  Context context_;
  Tolerance preset_;
  std::optional<double> rtol_, atol_, ratio_;
  int64_t listed_ = 10;
};

}  // namespace

std::unique_ptr<Command> make_compare() { return std::make_unique<Compare>(); }

}  // namespace nibblas::cli
