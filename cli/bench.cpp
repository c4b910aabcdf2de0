
#include <format>
#include <map>
#include <mutex>
#include <print>
#include <utility>

#include "commands.h"
#include "nibblas/error.h"
#include "nibblas/matmul.h"
#include "nibblas/sample.h"
#include "nibblas/timing.h"
#include "product.h"

namespace nibblas::cli {
namespace {

/// Adds up the threads' time by stage, and within the multiplication by tier.
class TimeShares : public TraceSink {
 public:
  void record(const Span& span) noexcept override {
    const std::scoped_lock lock(mutex_);
    const double seconds = std::chrono::duration<double>(span.end - span.begin).count();
    seconds_[{span.stage, span.stage == Stage::multiply ? span.method : ""}] += seconds;
    total_ += seconds;
  }

  std::string describe() const {
    std::string text;
    for (const auto& [key, seconds] : seconds_) {
      const auto [stage, tier] = key;
      text += std::format("{}{}{} {:.1f}%", text.empty() ? "" : ", ",
                          stage == Stage::pack    ? "packing"
                          : stage == Stage::store ? "storing"
                                                  : "tier ",
                          tier, 100 * seconds / total_);
    }
    return text;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<Stage, std::string_view>, double> seconds_;
  double total_ = 0;
};

class Bench : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Time a matmul on random data, against the machine's int8 peak",
                   "nibblas bench --m 512 --n 5760 --k 2880 --trans-b --prepack --data student-t");
    product_.default_to(Format::mxfp4, ScaleLayout::plain);
    product_.m = product_.n = product_.k = 4096;
    product_.declare(flags);
    flags.value("--data", "KIND", "As for nibblas sample. Default: gaussian", data_,
                parse_sample_data);
    flags.value("--seed", "N", "Default: 0", seed_, parse_size);
    flags.toggle("--prepack", "Pack B before the clock starts", prepack_);
    flags.value("--accumulate", "HOW", "fast (default) or exact", options_.accumulate,
                parse_accumulate);
    flags.value("--tiling", "MxNxK", "Tile sizes, as this command prints them", options_.tiling,
                parse_tiling);
    flags.value("--seconds", "X", "How long to keep timing. Default: 1", budget_.seconds,
                parse_number);
    flags.context(context_);
  }

  int run() override {
    if (!(budget_.seconds >= 0 && budget_.seconds <= 3600))
      throw ValueError("--seconds must be 0 to 3600");
    std::print("{}", product_.describe());
    const Tensor out(product_.out_dtype, {product_.m, product_.n});
    const StoredTensor stored_a = product_.draw('a', data_, seed_, context_);
    const StoredTensor stored_b = product_.draw('b', data_, seed_, context_);
    const Operand a = product_.a().oriented(stored_a);
    const Operand unpacked = product_.b().oriented(stored_b);
    const Operand b = prepack_ ? pack(unpacked, context_) : unpacked;
    const MatmulMethod method = explain_matmul(a, b, options_, context_);
    const auto multiply = [&] { matmul(a, b, out, options_, context_); };

    const double peak_before = measure_int8_peak(context_);
    const Timing timing = time_jobs({multiply}, budget_)[0];
    const double peak = std::max(peak_before, measure_int8_peak(context_));
    TimeShares shares;
    TraceSink* const profile = std::exchange(context_.trace, &shares);
    multiply();
    context_.trace = profile;

    std::println("{} data, {} threads, {}, {} kernel, tiling {}", name(data_),
                 context_.resolved_threads(), name(context_.resolved_isa()), method.compute,
                 to_string(method.tiling));
    std::println("best of {}: {}; median: {}", timing.runs, describe_speed(product_, timing.best),
                 describe_speed(product_, timing.median));
    std::println("{:.1f}% of the int8 peak, {:.1f} GOP/s, measured on {}",
                 100 * operation_count(product_) / timing.best / peak, peak * 1e-9, cpu_name());
    std::println("time: {}", shares.describe());
    return 0;
  }

 private:
  ProductFlags product_;
  SampleData data_ = SampleData::gaussian;
  int64_t seed_ = 0;
  bool prepack_ = false;
  MatmulOptions options_;
  TimingBudget budget_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace nibblas::cli
