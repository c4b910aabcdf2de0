#include "nibblas/profile.h"

#include <thread>

#include "core/parallel.h"
#include "io/reports.h"
#include "profile/recorder.h"
#include "support/harness.h"

namespace nibblas::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

double& seconds(CallRecord& call, Stage stage) { return call.times[stage]; }

TEST(Profile, StagesAddUpToEveryThreadsTime) {
  Recorder recorder;
  TraceSink* sink = recorder.begin({"made up"}, {});
  const Clock::time_point start = Clock::now();
  sink->record({Stage::pack, "a", 0, start, start + 1ms});
  std::thread([&] {
    sink->record({Stage::multiply, "folded", 1, start, start + 2ms});
    sink->record_loop({Stage::run, "", 0, start + 1ms, start + 2ms});  // nested in the next
    sink->record_loop({Stage::run, "", 1, start, start + 3ms});
  }).join();
  std::this_thread::sleep_for(4ms);
  sink->end();

  CallRecord call = recorder.recording().calls.at(0);
  EXPECT_EQ(call.threads, 2);
  EXPECT_DOUBLE_EQ(seconds(call, Stage::pack), 1e-3);
  EXPECT_DOUBLE_EQ(call.times.tiers.at("folded"), 2e-3);
  // The caller's unnamed time is work. The other thread works for 3 ms and otherwise waits.
  EXPECT_NEAR(seconds(call, Stage::run), call.seconds() - 1e-3 + 1e-3, 1e-9);
  EXPECT_NEAR(seconds(call, Stage::wait), call.seconds() - 3e-3, 1e-9);
}

TEST(Profile, TheCallerWaitsForASlowerThread) {
  Recorder recorder;
  Context context{.threads = 2};
  context.trace = recorder.begin({"loop"}, context);
  std::atomic<int> started = 0;
  parallel_for(2, 2, context, [&](int64_t, int worker) {
    for (++started; started < 2;) std::this_thread::yield();
    if (worker == 1) std::this_thread::sleep_for(2ms);
  });
  context.trace->end();
  const Recording recording = recorder.recording();
  EXPECT_EQ(recording.lanes, 2);
  EXPECT_EQ(std::ranges::count(recording.spans, Stage::wait, &Span::stage), 1);
  EXPECT_EQ(std::ranges::count(recording.spans, Stage::run, &Span::stage), 2);
}

TEST(Profile, PastItsLimitItKeepsTheTotals) {
  Recorder recorder;
  TraceSink* sink = recorder.begin({"long"}, {});
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i <= kMaxTracedSpans; ++i)
    sink->record({Stage::store, "", 0, start, start + 1us});
  sink->end();
  Recording recording = recorder.recording();
  EXPECT_TRUE(recording.lost_spans);
  EXPECT_EQ(std::ssize(recording.spans), kMaxTracedSpans);
  EXPECT_NEAR(seconds(recording.calls[0], Stage::store), 1e-6 * (kMaxTracedSpans + 1), 1e-8);
}

TEST(Profile, AScopeWritesWhatRanInItOnAnyThread) {
  const TemporaryFolder folder;
  const Tensor x(DType::float32, {4, 6});
  std::memset(x.data, 0, 96);
  Context context;
  {
    const ProfileScope scope(context, folder / "new/place");
    const auto transpose = [&] {
      for (int i = 0; i < 50; ++i) permute(x, {1, 0}, Tensor(DType::float32, {6, 4}), context);
    };
    const std::jthread other(transpose);
    transpose();
    EXPECT_ERROR(permute(x, {1, 0}, x, context), ValueError, "shape");
  }
  EXPECT_EQ(context.trace, nullptr);
  const std::string table = read_text(folder / "new/place/op_summary.csv");
  EXPECT_EQ(std::ranges::count(table, '\n'), 101);
  EXPECT_THAT(table, HasSubstr(",\"4,6\",float32,float32,"));
  EXPECT_THAT(read_text(folder / "new/place/summary.txt"),
              HasSubstr("permute 4,6 (float32 to float32): 100 x"));
  EXPECT_THAT(read_text(folder / "new/place/trace.json"), HasSubstr("thread 1"));
  EXPECT_ERROR(ProfileScope(context, folder / "new/place/trace.json"), FileError, "cannot write");
  EXPECT_ERROR(Profile(-1), ValueError, "a rank must be");
}

TEST(Profile, APermutePlanAndAComparisonGetRows) {
  Recorder recorder;
  const Context context{.trace = &recorder};
  const float x[6] = {};
  float y[6];
  PermutePlan(DType::float32, {2, 3}, {1, 0}).run(x, y, context);
  compare({x, DType::float32, {6}}, {y, DType::float32, {6}}, {}, 0, context);
  const std::vector<CallRecord> calls = recorder.recording().calls;
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_EQ(calls[0].operation.name + calls[0].operation.shapes, "permute2,3");
  EXPECT_EQ(calls[1].operation.name + calls[1].operation.shapes, "compare6;6");
  for (const CallRecord& call : calls) EXPECT_EQ(call.operation.bytes, 48);
}

TEST(Profile, TextInACsvStaysText) {
  const std::string cells[] = {"=1+1", "a,\"b\"", "1.5"};
  EXPECT_EQ(csv_line(cells), "'=1+1,\"a,\"\"b\"\"\",1.5\n");
}

}  // namespace
}  // namespace nibblas::test
