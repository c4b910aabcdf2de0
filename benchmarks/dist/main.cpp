// Each fused operator against matmul and MPI's own collective, as a Markdown table.
//
//   mpirun -n 2 nibblas-dist-bench [OPERATOR...] [MxNxK...] [prepack] [rounds=N] [shots=N]
//                                  [seconds=S] [timeline] [link]
//
// `timeline` adds what rank 0 spent on each activity in one more fused call.
// `link` prints instead the bytes that the collective moves, and the matmul's microseconds.

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <format>
#include <map>
#include <print>
#include <vector>

#include "cases.h"
#include "nibblas/machine.h"

namespace {

using namespace nibblas;

struct Arguments {
  std::vector<Operator> operators;
  std::vector<Problem> problems;
  double seconds = 1;
  bool prints_link = false;
  bool prints_timeline = false;
};

Arguments parse(std::span<char*> words) {
  Arguments parsed;
  bool prepack = false;
  int rounds = 0;
  int shots = 0;
  for (const char* word : words) {
    const std::string_view text = word;
    const auto named = std::ranges::find(all_operators(), text, &Operator::name);
    Problem p{};
    if (named != all_operators().end()) {
      parsed.operators.push_back(*named);
    } else if (std::sscanf(word, "%" SCNd64 "x%" SCNd64 "x%" SCNd64, &p.m, &p.n, &p.k) == 3) {
      parsed.problems.push_back(p);
    } else if (text == "prepack") {
      prepack = true;
    } else if (text == "link" || text == "timeline") {
      (text == "link" ? parsed.prints_link : parsed.prints_timeline) = true;
    } else if (std::sscanf(word, "rounds=%d", &rounds) != 1 &&
               std::sscanf(word, "shots=%d", &shots) != 1 &&
               std::sscanf(word, "seconds=%lf", &parsed.seconds) != 1) {
      throw ValueError(std::format(
          "'{}' is not an operator, MxNxK, prepack, rounds=N, shots=N, seconds=S, timeline or link",
          word));
    }
  }
  if (parsed.operators.empty())
    parsed.operators.assign(all_operators().begin(), all_operators().end());
  if (parsed.problems.empty()) parsed.problems = {{4096, 4096, 4096}, {8, 5760, 2880}};
  for (Problem& problem : parsed.problems)
    problem = {problem.m, problem.n, problem.k, prepack, rounds, shots};
  return parsed;
}

/// The slowest rank's seconds for one call, from a common start.
double time_once(const std::function<void()>& job) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  job();
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

/// Each job's median. They take turns, and every rank must make as many calls, so time_jobs will
/// not do. Differences between best times would be mostly luck.
std::vector<double> time_together(const std::vector<std::function<void()>>& jobs, double budget) {
  constexpr int kFewestRuns = 3;
  constexpr double kLongJob = 0.05;
  std::vector<std::vector<double>> times(jobs.size());
  double spent = 0;
  for (int run = 0; spent < budget || run < kFewestRuns; ++run) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      // A short job would otherwise find in the cache whatever the one before it left there.
      if (run > 0 && times[i].back() < kLongJob) spent += time_once(jobs[i]);
      spent += times[i].emplace_back(time_once(jobs[i]));
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[(each.size() - 1) / 2]);
  }
  return medians;
}

std::string activities(dist::Communicator& comm, const std::function<void()>& job) {
  comm.start_timeline();
  time_once(job);
  std::map<std::string, std::chrono::duration<double, std::milli>> totals;
  for (const dist::Event& event : comm.stop_timeline())
    totals[event.activity] += event.end - event.begin;
  std::string text;
  for (const auto& [activity, time] : totals)
    text += std::format(" {} {:.4g}", activity, time.count());
  return text;
}

void run(dist::Communicator& comm, const Operator& op, const Problem& p,
         const Arguments& arguments) {
  const bool splits_rows = op.name == "all_gather_matmul" || op.name == "matmul_reduce_scatter";
  if (splits_rows && p.m % comm.size() != 0) throw ValueError("M must be a multiple of the ranks");
  const Case job = op.make(comm, p);
  job.unfused();
  if (arguments.prints_link) {
    const double seconds = time_together({job.matmul}, arguments.seconds / 3)[0];
    const int64_t bytes = job.bytes_sent * comm.size();
    if (comm.rank() == 0) std::println("{} {:.0f}", bytes, std::ceil(1e6 * seconds));
    return;
  }
  job.fused();
  if (!job.agree()) throw std::runtime_error("the fused operator computed something else");
  const std::vector<double> times =
      time_together({job.matmul, job.unfused, job.fused}, arguments.seconds);
  const double matmul = times[0];
  const double collective = times[1] - matmul;
  // Beside a much longer matmul, the collective is lost in the noise.
  const std::string efficiency =
      collective < 0.1 * matmul
          ? ""
          : std::format("{:.0f}%", 100 * (1 - (times[2] - matmul) / collective));
  const std::string timeline = arguments.prints_timeline ? activities(comm, job.fused) : "";
  if (comm.rank() != 0) return;
  std::println("| `{}` | {} x {} x {}{} | {:.4g} | {:.4g} | {:.4g} | {:.2f} | {} |{}", op.name, p.m,
               p.n, p.k, p.prepack ? ", prepacked" : "", 1e3 * matmul, 1e3 * times[1],
               1e3 * times[2], times[2] / times[1], efficiency, timeline);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const Arguments arguments = parse({argv + 1, argv + argc});
  // Where MPI is held to TCP, so are the fused operators.
  const char* transports = std::getenv("OMPI_MCA_btl");
  const bool is_tcp = transports != nullptr && std::string_view(transports) == "tcp,self";
  dist::Communicator comm(MPI_COMM_WORLD, {.ranks_per_host = is_tcp ? 1 : 0});
  if (comm.rank() == 0 && !arguments.prints_link) {
    std::println("{}, {}; {} ranks of {} threads, {} to a host\n", cpu_name(),
                 name(Context().resolved_isa()), comm.size(), comm.threads(), comm.host_size());
    std::println("| Operator | M x N x K | Matmul, ms | Unfused | Fused | Ratio | Efficiency |");
    std::println("|---|---|--:|--:|--:|--:|--:|");
  }
  for (const Problem& problem : arguments.problems) {
    for (const Operator& op : arguments.operators) run(comm, op, problem, arguments);
  }
  comm.close();
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
