#include <sched.h>

#include <fstream>
#include <thread>

#include "core/cgroup.h"
#include "support/harness.h"

namespace nibblas::test {
namespace {

TEST(Machine, TheEnvironmentForcesAnInstructionSetUnlessTheContextDoes) {
  setenv("NIBBLAS_ISA", "Portable", 1);
  EXPECT_EQ(Context().resolved_isa(), Isa::portable);
  EXPECT_EQ(Context{.isa = supported_isas().front()}.resolved_isa(), supported_isas().front());
  setenv("NIBBLAS_ISA", "sse9", 1);
  EXPECT_ERROR(Context().resolved_isa(), ValueError, "NIBBLAS_ISA: unknown instruction set 'sse9'");
  unsetenv("NIBBLAS_ISA");
  EXPECT_EQ(Context().resolved_isa(), supported_isas().front());
}

TEST(Machine, AnInstructionSetThatTheCpuLacksIsRefused) {
  const Isa foreign = kBuiltIsas[1] == Isa::avx2 ? Isa::neon_dot : Isa::avx2;
  EXPECT_ERROR(Context{.isa = foreign}.resolved_isa(), ValueError, "this CPU cannot run");
}

TEST(Machine, ThreadsFollowAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_threads(), 1);
  }).join();
}

TEST(Machine, TheTightestCgroupQuotaCounts) {
  const TemporaryFolder root;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&] { return cgroup_cpu_quota(root / "membership", root.path()); };
  EXPECT_EQ(quota(), kMaxThreads);

  write("membership", "0::/pod/job\n");
  write("pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), kMaxThreads);
  write("pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);

  write("membership", "5:memory:/job\n4:cpu,cpuacct:/job\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), 4);
}

TEST(Timing, EveryJobRunsAtLeastAsOftenAsAsked) {
  int first = 0;
  int second = 0;
  const auto count = [](int& calls) {
    ++calls;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  };
  const auto timings =
      time_jobs({[&] { count(first); }, [&] { count(second); }}, {.seconds = 0, .min_runs = 7});
  EXPECT_GT(std::min(first, second), 7);
  for (const Timing& timing : timings) {
    EXPECT_EQ(timing.runs, 7);
    EXPECT_GT(timing.best, 0);
    EXPECT_LE(timing.best, timing.median);
  }
}

}  // namespace
}  // namespace nibblas::test
