// How near the tuner, and the default tiling, come to the best that an exhaustive search finds.
//
//   tune-benchmark [SEED [FIRST [COUNT]]]

#include "nibblas/tune.h"

#include <algorithm>
#include <cmath>
#include <print>
#include <random>

#include "nibblas/timing.h"
#include "tune/workload.h"

namespace {

using namespace nibblas;

constexpr int kRetimed = 5;
constexpr int64_t kMostWork = 200'000'000;  // multiply-adds, so that a full search takes seconds

TuneRequest draw_request(std::mt19937_64& random) {
  constexpr std::pair<const char*, const char*> kPairs[] = {
      {"mxfp4", "mxfp4:column"}, {"mxfp4", "mxfp4:packed"}, {"mxfp4", "mxfp4:row"},
      {"mxfp8", "mxfp8:column"}, {"bf16", "mxfp4:packed"},  {"nvfp4", "nvfp4:column"}};
  const auto size = [&](double least, double most) {
    const double share = static_cast<double>(random() >> 11) * 0x1p-53;
    return std::llround(least * std::pow(most / least, share));
  };
  const auto [a, b] = kPairs[random() % std::size(kPairs)];
  while (true) {
    const TuneRequest request{
        .m = size(8, 1024), .n = size(128, 2048), .k = 2 * size(128, 2048), .a = a, .b = b};
    if (request.m * request.n * request.k <= kMostWork) return request;
  }
}

/// The time of the default and of the tuner's choice, over that of the best. The fastest cases of
/// the exhaustive search are timed again beside them, since the least of many times is partly luck.
std::pair<double, double> measure(const TuneRequest& request) {
  const TuneReport quick = tune(request, {.store = false});
  TuneReport full = tune(request, {.seconds = 3600, .exhaustive = true, .store = false});
  std::ranges::sort(full.cases, {}, &TuneCase::microseconds);
  std::vector<std::string> names = {quick.cases[0].tiling, quick.winner().tiling};
  for (int i = 0; i < kRetimed && i < std::ssize(full.cases); ++i)
    names.push_back(full.cases[i].tiling);

  const Workload workload(request, {}, {});
  std::vector<std::function<void()>> jobs;
  for (const std::string& name : names) {
    jobs.emplace_back([&workload, tiling = parse_tiling(name)] { workload.run(tiling, {}); });
  }
  const std::vector<Timing> times = time_jobs(jobs, {.seconds = 0.15, .min_runs = 15});
  const auto best = std::ranges::min_element(times, {}, &Timing::median);
  const std::pair ratios(times[0].median / best->median, times[1].median / best->median);
  std::print(
      "{:4} x {:4} x {:4} {:5} {:12} {:3} of {:4} {:8.1f} us  default {:.3f} {:27} tuned {:.3f}  "
      "best {}\n",
      request.m, request.n, request.k, request.a, request.b, quick.cases.size(), quick.candidates,
      best->median * 1e6, ratios.first, names[0], ratios.second, names[best - times.begin()]);
  std::fflush(stdout);
  return ratios;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto argument = [&](int index, int usual) {
    return index < argc ? std::stoi(argv[index]) : usual;
  };
  std::mt19937_64 random(argument(1, 0));
  for (int skipped = 0; skipped < argument(2, 0); ++skipped) draw_request(random);
  const int count = argument(3, 20);
  std::pair<double, double> logs;
  std::pair<double, double> worst;
  for (int i = 0; i < count; ++i) {
    const auto [usual, tuned] = measure(draw_request(random));
    logs = {logs.first + std::log(usual), logs.second + std::log(tuned)};
    worst = {std::max(worst.first, usual), std::max(worst.second, tuned)};
  }
  std::println(
      "geometric mean and worst: default {:.3f} {:.3f}, tuned {:.3f} {:.3f}; measured on {}",
      std::exp(logs.first / count), worst.first, std::exp(logs.second / count), worst.second,
      cpu_name());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
