// MXFP4 x MXFP4 against oneDNN, as a Markdown table. An argument keeps only the cases whose label
// contains it. NIBBLAS_ISA holds both sides to one instruction set.

#include <format>
#include <optional>
#include <print>
#include <string>
#include <vector>

#include "nibblas/nibblas.h"
#include "onednn.h"

namespace {

using namespace nibblas;

struct Case {
  int64_t m, n, k;
  SampleData data = SampleData::gaussian;
  bool trans_a = false;
  bool trans_b = true;
  bool prepack = false;
  Format format = Format::mxfp4;
  ScaleLayout layout = ScaleLayout::plain;

  std::string label() const {
    return std::format("{} x {} x {}, {}, A {}, B {}", m, n, k, name(data),
                       trans_a ? "[K,M]" : "[M,K]",
                       prepack   ? "prepacked"
                       : trans_b ? "[N,K]"
                                 : "[K,N]");
  }

  BlockSpec spec(int64_t rows, bool k_inner) const {
    return {format, k_inner ? Dims{rows, k} : Dims{k, rows}, k_inner ? 1 : 0, layout};
  }
};

std::vector<Case> all_cases() {
  std::vector<Case> cases = {
      {8192, 8192, 8192, SampleData::sample, false, false, false, Format::mxfp4_e1m2,
       ScaleLayout::ascend},
      {4096, 4096, 4096},
      {512, 5760, 2880, SampleData::student_t, false, true, true},
      {512, 5760, 2880, SampleData::outliers, false, true, true},
  };
  for (const Dims& size : {Dims{1000, 1000, 1000}, Dims{4097, 4095, 2050}, Dims{256, 512, 1024}}) {
    for (const int orientation : {0, 1, 2, 3}) {
      cases.push_back({size[0], size[1], size[2], SampleData::gaussian, orientation >= 2,
                       orientation % 2 == 1});
    }
  }
  cases.push_back({4096, 4096, 4096, SampleData::wide});
  for (const Dims& size :
       {Dims{64, 64, 64}, Dims{33, 7001, 1234}, Dims{3000, 3000, 96}, Dims{200, 100, 50000}}) {
    cases.push_back({size[0], size[1], size[2]});
  }
  return cases;
}

Tensor expanded(const BlockView& view) {
  Tensor result(DType::float32, view.shape());
  dequantize(view, result);
  return result;
}

void run(const Case& job) {
  const SampleOperands stored =
      draw_operands(job.spec(job.m, !job.trans_a), job.spec(job.n, job.trans_b), job.data, 1);
  const BlockView a = job.trans_a ? BlockView(stored.a).transposed() : BlockView(stored.a);
  const BlockView b = job.trans_b ? BlockView(stored.b).transposed() : BlockView(stored.b);
  const Operand right = job.prepack ? Operand(pack(b)) : b;
  const Tensor out(DType::bfloat16, {job.m, job.n});
  const OnednnMatmul peer(expanded(a), expanded(b));

  const double peak_before = measure_int8_peak();
  const std::vector<Timing> times = time_jobs({[&] { matmul(a, right, out); }, std::cref(peer)});
  if (!compare(peer.result(), out, {.rtol = 0.02, .atol = 0.1, .max_error_ratio = 1e-3}).passed) {
    throw std::runtime_error("the peer computed something else");
  }
  const double peak = std::max(peak_before, measure_int8_peak());
  const double giga = 2e-9 * static_cast<double>(job.m * job.n * job.k);
  std::println("| {} | {:.4g} | {:.0f} | {:.0f}% | {:.0f} ({}) | {:.2f} |", job.label(),
               times[0].best * 1e3, giga / times[0].best, 1e11 * giga / times[0].best / peak,
               giga / times[1].best, name(peer.dtype()), times[1].best / times[0].best);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  const Isa isa = Context().resolved_isa();
  limit_onednn_to(isa);
  std::println("{}, {} threads, {}, {}\n", cpu_name(), available_threads(), name(isa),
               onednn_version());
  std::println("| M x N x K, data, storage | ms | GOP/s | Of int8 peak | oneDNN GOP/s | Ratio |");
  std::println("|---|--:|--:|--:|--:|--:|");
  for (const Case& job : all_cases()) {
    if (argc < 2 || job.label().contains(argv[1])) run(job);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
