#include "nibblas/tune.h"

#include <cmath>
#include <fstream>
#include <thread>

#include "io/reports.h"
#include "nibblas/tuning_table.h"
#include "support/harness.h"
#include "tune/search.h"
#include "tune/workload.h"

namespace nibblas::test {
namespace {

using testing::HasSubstr;

// No test in this program reads or writes the user's store.
[[gnu::constructor]] void hide_the_store() { setenv("NIBBLAS_TUNING_DIR", "off", 1); }

/// 400 tilings, of which the estimate likes the smallest m best.
std::vector<Candidate> grid() {
  std::vector<Candidate> all;
  for (int64_t m = 1; m <= 20; ++m) {
    for (int64_t n = 1; n <= 20; ++n)
      all.push_back({{16 * m, 16 * n, 64}, 1 + 0.001 * static_cast<double>(m)});
  }
  return all;
}

/// The default takes 1 at the start of each batch, and `drift` at its end.
Stopwatch made_up(const std::function<double(const Tiling&)>& seconds, double drift = 1) {
  return {[](const Tiling&) { return true; },
          [=](std::span<const std::optional<Tiling>> tilings, bool) {
            std::vector<double> times;
            for (const auto& tiling : tilings)
              times.push_back(tiling ? seconds(*tiling) : times.empty() ? 1 : drift);
            return times;
          },
          [](int64_t) { return 100; }};
}

TEST(Search, MeasurementsCorrectAWrongEstimate) {
  const auto bowl = [](const Tiling& tiling) {
    return 0.7 + 0.1 * distance(tiling, {208, 112, 64});
  };
  const SearchResult found = search(grid(), 40, made_up(bowl));
  EXPECT_EQ(found.trials.size(), 40U);
  // The 40 that the estimate prefers all take over 0.97.
  EXPECT_LT(found.trials.at(found.winner.value()).ratio, 0.75);
}

TEST(Search, AWinnerWithinTheNoiseLeavesTheDefault) {
  const auto always = [](double seconds) { return [=](const Tiling&) { return seconds; }; };
  EXPECT_FALSE(search(grid(), 9, made_up(always(0.995))).winner);
  EXPECT_TRUE(search(grid(), 9, made_up(always(0.98))).winner);
  EXPECT_FALSE(search(grid(), 9, made_up(always(0.98), 1.1)).winner);
  EXPECT_TRUE(search(grid(), 9, made_up(always(0.9), 1.1)).winner);
}

TEST(Search, ADisturbedRoundIsTimedAgain) {
  Stopwatch stopwatch = made_up([](const Tiling&) { return 1.3; });
  stopwatch.time = [calm = stopwatch.time, finals = 0](auto tilings, bool is_final) mutable {
    std::vector<double> times = calm(tilings, is_final);
    if (is_final && finals++ == 0) times.front() = times.back() = 2;
    return times;
  };
  EXPECT_FALSE(search(grid(), 9, stopwatch).winner);
}

TEST(Search, ALastingDisturbanceMakesNoCaseSeemFast) {
  // The calls from `first` to `last` find the default 20 times as slow, and the cases as ever.
  for (const auto& [first, last] : {std::pair(0, 2), {3, 4}, {3, 99}}) {
    Stopwatch stopwatch = made_up([](const Tiling&) { return 1.3; });
    stopwatch.time = [calm = stopwatch.time, first = first, last = last, calls = -1](
                         auto tilings, bool is_final) mutable {
      std::vector<double> times = calm(tilings, is_final);
      if (++calls >= first && calls <= last) times.front() = times.back() = 20;
      return times;
    };
    const SearchResult found = search(grid(), 40, stopwatch);
    EXPECT_FALSE(found.winner) << first;
    EXPECT_GT(found.disturbed, 0) << first;
    for (const Trial& trial : found.trials)
      EXPECT_NEAR(trial.ratio * found.default_seconds, 1.3, 0.16) << first;
  }
}

TEST(Search, AWrongResultCannotWin) {
  Stopwatch stopwatch = made_up([](const Tiling& tiling) { return tiling.n == 16 ? 0.1 : 0.9; });
  stopwatch.check = [](const Tiling& tiling) { return tiling.n != 16; };
  const SearchResult found = search(grid(), 20, stopwatch);
  EXPECT_EQ(found.trials[0].ratio, 0);
  EXPECT_EQ(found.trials.at(found.winner.value()).ratio, 0.9);
}

TEST(Search, AStopKeepsTheFinishedBatches) {
  int calls = 0;
  const SearchResult found = search(grid(), 40, made_up([&](const Tiling&) {
                                      if (++calls > 20) throw SearchStopped();
                                      return calls == 3 ? 0.5 : 1;
                                    }));
  EXPECT_TRUE(found.was_stopped);
  EXPECT_EQ(found.trials.size(), 16U);
  EXPECT_EQ(found.winner, 2U);
}

ON_EVERY_ISA(Tuning);

TEST_P(Tuning, NoCandidateChangesABit) {
  const TuneRequest requests[] = {
      {.m = 70, .n = 130, .k = 330, .b = ":column:ascend"},
      {.m = 3, .n = 200, .k = 600, .a = "bf16", .b = "nvfp4:packed", .c = "bf16:column"},
      {.m = 35, .n = 100, .k = 300, .a = "mxint8:column", .b = "hif4:row"},
      {.m = 60, .n = 66, .k = 96, .a = "mxfp8", .b = "fp16:column", .group_count = 3}};
  for (const TuneRequest& request : requests) {
    Workload workload(request, {.data = SampleData::outliers}, context());
    workload.set_reference(context());
    const std::vector<Candidate> candidates = list_candidates(workload.problems(), context());
    EXPECT_GT(candidates.size(), 4U);
    for (const auto& [tiling, estimate] : candidates) {
      ASSERT_TRUE(workload.gives_reference(tiling, context())) << request.a << to_string(tiling);
    }
    EXPECT_TRUE(workload.gives_reference({48, 80, 64, {}, 16}, context()));
  }
}

TEST(Tune, MatmulUsesTheContextsTable) {
  TuningTable table;
  const Context context{.threads = 2, .tuning = &table};
  const BlockTensor a = draw_operand({Format::mxfp4, {80, 256}}, Role::a, SampleData::full, 0);
  const BlockTensor w = draw_operand({Format::mxfp4, {96, 256}}, Role::b, SampleData::full, 0);
  const auto used = [&](const Operand& b, const Context& with) {
    return explain_matmul(a, b, {}, with).tiling;
  };
  const Tiling usual = used(w.transposed(), context);
  const Tiling odd{16, 32, 64, {2, 1}, 16};
  const TuningKey key{
      80, 96, 256, 0, {}, parse_operand_kind("mxfp4:column"), false, context.resolved_isa(), 2};
  table.set(key, odd);
  EXPECT_EQ(used(w.transposed(), context), odd);
  EXPECT_NE(used(pack(w.transposed()), context), odd);
  EXPECT_NE(used(w.transposed(), {.threads = 1, .tuning = &table}), odd);
  EXPECT_NE(used(w.transposed(), {.threads = 2}), odd);
  table.set(key, std::nullopt);
  EXPECT_EQ(used(w.transposed(), context), usual);

  const TuneReport report = tune({80, 96, 256, "", "", ":column"}, {}, context);
  EXPECT_EQ(to_string(used(w.transposed(), context)), report.winner().tiling);
  EXPECT_EQ(report.cases[0].tiling, to_string(usual));
  EXPECT_EQ(stored_tunings().size(), 0);
}

TEST(Tune, ATunedTilingThatDoesNotFitGivesWay) {
  TuningTable table;
  const Context context{.threads = 1, .tuning = &table};
  const BlockSpec spec{Format::mxfp4, {8192, 8192}};
  const auto memory = sparse_memory(spec.code_bytes());
  const BlockView a(spec, memory.get(), memory.get());
  const Tiling usual = explain_matmul(a, a.transposed(), {}, context).tiling;
  table.set(
      {8192, 8192, 8192, 0, {}, parse_operand_kind(":column"), false, context.resolved_isa(), 1},
      Tiling{8192, 8192, 1024});
  EXPECT_EQ(explain_matmul(a, a.transposed(), {}, context).tiling, usual);
}

TEST(Tune, TimesATenthOfTheCandidates) {
  for (const TuneRequest& request : {TuneRequest{48, 200, 600}, TuneRequest{16, 64, 128}}) {
    const TuneReport report = tune(request, {.seconds = 3600, .store = false}, {.threads = 1});
    EXPECT_EQ(std::ssize(report.cases), std::max<int64_t>(report.candidates / 10, 2));
  }
}

TEST(Tune, StopsWhenAsked) {
  int64_t timed = 0;
  const TuneOptions options{.exhaustive = true,
                            .store = false,
                            .on_progress = [&](int64_t more, int64_t) { timed += more; },
                            .should_stop = [&] { return timed > 1; }};
  const TuneReport report = tune({128, 128, 512}, options);
  EXPECT_EQ(std::ssize(report.cases), timed);
  EXPECT_LT(timed, report.candidates);
  EXPECT_THAT(report.notes[0], HasSubstr("until interrupted"));
  EXPECT_ERROR(tune({128, 128, 512}, options), Error, "before it had timed anything");
  EXPECT_EQ(tune({128, 128, 512}, {.seconds = 1e-9, .store = false}).cases.size(), 1U);
}

TEST(Tune, AStoppedSearchKeepsAnEarlierWinner) {
  TuningTable table;
  const Context context{.threads = 1, .tuning = &table};
  // These tilings are slow, so none will win.
  const TuneRequest request{.m = 128, .n = 128, .k = 512, .kernels = "RowMajor_16x"};
  const Workload workload(request, {}, context);
  table.set(workload.key(), Tiling{64, 48, 256});
  int64_t timed = 0;
  const TuneReport report = tune(request,
                                 {.exhaustive = true,
                                  .on_progress = [&](int64_t more, int64_t) { timed += more; },
                                  .should_stop = [&] { return timed > 1; }},
                                 context);
  EXPECT_GT(report.cases.size(), 1U);
  EXPECT_TRUE(table.find(workload.key()));
}

TEST(TuningStore, ConcurrentWritersLoseNothing) {
  const TemporaryFolder folder;
  const Tiling tiling{32, 64, 128, {3, 1}, 32};
  const auto key = [](int64_t m) {
    return TuningKey{m,
                     5,
                     7,
                     2,
                     parse_operand_kind("fp16:column"),
                     parse_operand_kind("nvfp4:row:swizzled"),
                     true,
                     Isa::avx2,
                     3};
  };
  const auto write = [&](int64_t first) {
    for (int64_t m = first; m < first + 10; ++m) save_tuning(folder.path(), key(m), tiling);
  };
  {
    const std::jthread writers[] = {std::jthread(write, 0), std::jthread(write, 0),
                                    std::jthread(write, 5)};
    TuningTable meanwhile;
    EXPECT_THAT(load_tunings(folder.path(), meanwhile), testing::IsEmpty());
  }
  TuningTable table;
  EXPECT_THAT(load_tunings(folder.path(), table), testing::IsEmpty());
  EXPECT_EQ(table.size(), 15);
  EXPECT_EQ(table.find(key(14)), tiling);
}

TEST(TuningStore, ADamagedOrForeignEntryIsReportedAndSkipped) {
  const TemporaryFolder folder;
  save_tuning(folder.path(), {.m = 1}, Tiling{16, 16, 64});
  const auto path = save_tuning(folder.path(), {.m = 2}, Tiling{32, 48, 64});
  const std::string good = read_text(path);
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  const std::pair<std::string, std::string_view> cases[] = {
      {good.substr(0, good.size() / 2), "skipped"},
      {"", "skipped"},
      {"[1]", "skipped"},
      {std::string(5000, ' ') + good, "at most 4096 bytes"},
      {with("\"nibblas_tuning\":1", "\"nibblas_tuning\":2"), "version 2"},
      {with(cpu_name(), "Z80"), "measured on Z80"},
      {with("32x48", "33x48"), "multiple of 16"},
      {with("mxfp4", "mxfp3"), "mxfp3"}};
  for (const auto& [text, reason] : cases) {
    std::ofstream(path) << text;
    TuningTable table;
    EXPECT_THAT(load_tunings(folder.path(), table),
                testing::ElementsAre(AllOf(HasSubstr(path.filename()), HasSubstr(reason))));
    EXPECT_EQ(table.size(), 1);
  }
}

}  // namespace
}  // namespace nibblas::test
