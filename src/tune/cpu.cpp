// The tuner for this CPU.

#include <algorithm>
#include <chrono>

#include "core/check.h"
#include "io/reports.h"
#include "matmul/geometry.h"
#include "matmul/plan.h"
#include "matmul/tuned.h"
#include "nibblas/timing.h"
#include "tune/cases.h"
#include "tune/search.h"
#include "tune/workload.h"

namespace nibblas {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kFewestCases = 2;  // the default, and one to compare it with
// A search of a tenth of the cases can afford to time each for longer.
constexpr TimingBudget kFirstRound{.seconds = 0.008, .min_runs = 3};
constexpr TimingBudget kExhaustiveRound{.seconds = 0.002, .min_runs = 3};
constexpr TimingBudget kFinalRound{.seconds = 0.03, .min_runs = 10};

std::string kernel_name(const TuneRequest& request) {
  return request.group_count ? "nibblas_cpu_grouped_matmul" : "nibblas_cpu_matmul";
}

class CpuTuner {
 public:
  CpuTuner(const TuneRequest& request, const TuneOptions& options, const Context& context)
      : request_(request),
        options_(options),
        given_(context),
        context_(stoppable(context)),
        workload_(request, options, context_) {}

  TuneReport run() {
    const Tiling usual = Plan(workload_.problems(), {}, context_).regions().front().tiling;
    std::vector<Candidate> candidates = list_candidates(workload_.problems(), context_);
    std::erase_if(candidates, [&](const Candidate& one) {
      return !describe(one.tiling).description.contains(request_.kernels);
    });
    if (candidates.empty()) fail("no case's description holds '{}'", request_.kernels);
    // Groups each have a default of their own, so the largest one's is a candidate like any other.
    if (!request_.group_count)
      std::erase_if(candidates, [&](const Candidate& one) { return one.tiling == usual; });
    promote_stored(candidates);
    const int64_t all = std::ssize(candidates) + 1;
    planned_ = options_.exhaustive ? all : std::min(all, std::max(all / 10, kFewestCases));

    workload_.set_reference(context_);
    const SearchResult found = search(std::move(candidates), planned_ - 1, stopwatch());
    if (found.default_seconds == 0) throw SearchStopped();

    TuneReport report{.origin = measured_origin(), .request = request_, .candidates = all};
    const auto add = [&](const Tiling& tiling, double ratio) {
      TuneCase& one = report.cases.emplace_back(describe(tiling));
      one.id = std::ssize(report.cases);
      one.microseconds = ratio * found.default_seconds * 1e6;
      if (ratio == 0) report.notes.push_back(std::format("case {} gave a wrong result", one.id));
    };
    add(usual, 1);
    for (const Trial& trial : found.trials) add(trial.tiling, trial.ratio);
    report.winner_id = found.winner ? static_cast<int64_t>(*found.winner) + 2 : 1;
    explain(found, report);
    store(found, report);
    return report;
  }

 private:
  Context stoppable(Context context) {
    context.between_tiles = [this] {
      if (given_.between_tiles) given_.between_tiles();
      if (options_.should_stop && options_.should_stop()) throw SearchStopped();
      if (call_seconds_ > 0 && seconds_left() < 0) throw SearchStopped();
    };
    return context;
  }

  double seconds_left() const {
    return options_.seconds - std::chrono::duration<double>(Clock::now() - start_).count();
  }

  TuneCase describe(const Tiling& tiling) const {
    TuneCase one = make_case({kernel_name(request_),
                              workload_.operands(),
                              {tiling.m, tiling.n, tiling.k},
                              {kPanelRows, tiling.micro_n, kBlock},
                              tiling.swizzle});
    one.tiling = to_string(tiling);
    return one;
  }

  /// An earlier winner goes first, so that a shorter search does not lose it.
  void promote_stored(std::vector<Candidate>& candidates) const {
    const std::optional<Tiling> stored = tuning_table(given_).find(workload_.key());
    const auto found = std::ranges::find_if(
        candidates, [&](const Candidate& one) { return one.tiling == stored; });
    if (found != candidates.end()) std::rotate(candidates.begin(), found, found + 1);
  }

  Stopwatch stopwatch() {
    const TimingBudget first = options_.exhaustive ? kExhaustiveRound : kFirstRound;
    const auto time = [this, first](std::span<const std::optional<Tiling>> tilings, bool is_final) {
      std::vector<std::function<void()>> jobs;
      for (const auto& tiling : tilings)
        jobs.emplace_back([this, tiling] { workload_.run(tiling, context_); });
      TimingBudget budget = is_final ? kFinalRound : first;
      if (is_final) {
        const double runs =
            0.7 * seconds_left() / call_seconds_ / static_cast<double>(jobs.size()) - 1;
        budget.min_runs = static_cast<int>(std::clamp<double>(runs, 3, budget.min_runs));
      }
      std::vector<double> medians;
      for (const Timing& timing : time_jobs(jobs, budget)) medians.push_back(timing.median);
      call_seconds_ = medians.front();
      return medians;
    };
    const auto advance = [this, first](int64_t done) {
      if (options_.on_progress) options_.on_progress(std::max<int64_t>(done, 1), planned_);
      // A case takes five calls, and the default's two go with each batch. A quarter of the budget
      // is kept for the final round.
      const double each = std::max(5 * call_seconds_, 2 * first.seconds);
      return static_cast<int64_t>(
          std::clamp((seconds_left() - options_.seconds / 4) / each - 2, 0.0, 1e6));
    };
    return {[this](const Tiling& tiling) { return workload_.gives_reference(tiling, context_); },
            time, advance};
  }

  void explain(const SearchResult& found, TuneReport& report) const {
    const int64_t timed = std::ssize(report.cases);
    const bool was_interrupted = options_.should_stop && options_.should_stop();
    report.notes.push_back(
        std::format("timed {} of {} candidates with {} on {} threads{}", timed, report.candidates,
                    name(workload_.key().isa), workload_.key().threads,
                    was_interrupted                         ? ", until interrupted"
                    : found.was_stopped || timed < planned_ ? ", until time ran out"
                                                            : ""));
    if (found.disturbed > 0) {
      report.notes.push_back(
          std::format("the machine was busy while {} cases ran, so their times may be too long",
                      found.disturbed));
    }
    const TuneCase& winner = report.winner();
    report.notes.push_back(
        found.winner
            ? std::format(
                  "best is case {}, --tiling {}: {:.1f}% less time than the default, case 1",
                  winner.id, winner.tiling, 100 * (1 - found.trials[*found.winner].ratio))
            : std::format("the default, case 1, stays: no other was confirmed to save {:.1f}%",
                          100 * found.margin));
  }

  void store(const SearchResult& found, TuneReport& report) const {
    if (!options_.store) return;
    TuningTable& table = tuning_table(given_);
    const TuningKey& key = workload_.key();
    std::optional<Tiling> winner;
    if (found.winner) winner = found.trials[*found.winner].tiling;
    // Without a final round, a search says too little against an earlier winner.
    if (!winner && (found.was_stopped || found.trials.empty()) && table.find(key)) return;
    table.set(key, winner);
    const std::filesystem::path folder = given_.tuning == nullptr ? tuning_folder() : "";
    if (folder.empty()) return;
    report.notes.push_back(std::format("stored in {}", save_tuning(folder, key, winner).string()));
  }

  const TuneRequest& request_;
  const TuneOptions& options_;
  const Context& given_;
  const Clock::time_point start_ = Clock::now();
  double call_seconds_ = 0;  // the default's, once it is known
  Context context_;
  Workload workload_;
  int64_t planned_ = 0;
};

}  // namespace

TuneReport tune(const TuneRequest& given_request, const TuneOptions& options,
                const Context& context) {
  const TuneRequest request = checked_request(given_request);
  if (!(options.seconds > 0)) fail("seconds must be above 0, not {}", options.seconds);
  const std::string& kernels = request.kernels;
  if (names_ascend_kernel(kernels))
    fail("'{}' names an Ascend kernel: give a chip, such as --chip=ascend950pr", kernels);
  if (options.store && context.tuning == nullptr && !tuning_folder().empty())
    make_folder(tuning_folder());
  try {
    return CpuTuner(request, options, context).run();
  } catch (const SearchStopped&) {
    fail<Error>("the search was stopped before it had timed anything");
  }
}

}  // namespace nibblas
