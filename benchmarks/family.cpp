// The matmul family against its ceilings and oneDNN, as Markdown tables. An argument keeps only the
// cases whose label contains it. NIBBLAS_ISA holds both sides to one instruction set.

#include <format>
#include <print>
#include <random>
#include <string>
#include <vector>

#include "nibblas/nibblas.h"
#include "onednn.h"
#include "streaming_read.h"

namespace {

using namespace nibblas;

constexpr int64_t kN = 5760;
constexpr int64_t kK = 2880;
constexpr TimingBudget kBudget{.seconds = 0.5};

std::string filter;
bool wanted(const std::string& label) { return label.contains(filter); }

/// Gaussian values. The rows are windows on one short sequence, which is quick to draw.
Tensor gaussian(DType dtype, int64_t count, int64_t rows, int64_t depth) {
  const Tensor sequence(DType::float32, {count + 37 * rows + depth});
  std::mt19937 engine(rows);
  std::normal_distribution<float> normal;
  std::generate_n(static_cast<float*>(sequence.data), sequence.shape[0],
                  [&] { return normal(engine); });
  Tensor result(dtype, {count, rows, depth});
  cast({sequence.data, DType::float32, result.shape, {1, 37, 1}}, result);
  return result;
}

/// `count` matrices of `rows` x `depth`, in a block format or a dense type.
class Matrices {
 public:
  Matrices(const std::string& type, int64_t count, int64_t rows, int64_t depth)
      : is_dense_(type == "fp32" || type == "bf16"),
        values_(gaussian(is_dense_ ? parse_dtype(type) : DType::bfloat16, count, rows, depth)),
        blocks_(
            {is_dense_ ? Format::mxfp4 : parse_format(type), is_dense_ ? Dims{0} : values_.shape}) {
    requantize();
  }

  void requantize() const {
    if (!is_dense_) quantize(values_, blocks_);
  }

  Operand as_a() const {
    return is_dense_ ? Operand(select(values_, 0, 0)) : select(blocks_, 0, 0);
  }
  Operand all_as_b() const {
    return is_dense_ ? Operand(values_.transposed()) : blocks_.transposed();
  }
  Operand as_b(int64_t index = 0) const {
    if (is_dense_) return select(values_, 0, index).transposed();
    return select(blocks_, 0, index).transposed();
  }

  int64_t bytes() const {
    return is_dense_ ? values_.bytes() : blocks_.spec().code_bytes() + blocks_.spec().scale_bytes();
  }

 private:
  bool is_dense_;
  Tensor values_;
  BlockTensor blocks_;
};

Tensor expanded(const Operand& operand) {
  Tensor result(DType::float32, shape_of(operand));
  const auto* blocks = std::get_if<BlockView>(&operand);
  blocks != nullptr ? dequantize(*blocks, result) : cast(std::get<TensorView>(operand), result);
  return result;
}

double operations(int64_t m, int64_t n, int64_t k) { return 2.0 * static_cast<double>(m * n * k); }

void decode(const std::string& a_type, const std::string& b_type,
            std::initializer_list<int> sizes) {
  const auto label = [&](int m) {
    return std::format("decode {} x {}, M = {}", a_type, b_type, m);
  };
  if (std::ranges::none_of(sizes, [&](int m) { return wanted(label(m)); })) return;
  // Enough weights to leave the caches.
  const int64_t count = b_type == "fp32" ? 4 : b_type == "bf16" ? 8 : 24;
  const Matrices weights(b_type, count, kN, kK);
  const Prepacked packed = pack(weights.all_as_b());
  const Tensor memory(DType::uint8, {weights.bytes()});
  std::fill_n(static_cast<char*>(memory.data), memory.bytes(), 1);
  for (const int m : sizes) {
    if (!wanted(label(m))) continue;
    const Matrices a(a_type, 1, m, kK);
    const Tensor out(DType::bfloat16, {m, kN});
    const auto through_all = [&](bool prepacked) {
      return [&, prepacked] {
        for (int64_t i = 0; i < count; ++i) {
          a.requantize();
          matmul(a.as_a(), prepacked ? packed[i] : weights.as_b(i), out);
        }
      };
    };
    const std::vector<Timing> times =
        time_jobs({through_all(true), through_all(false),
                   [&] { streaming_read(memory.data, memory.bytes()); }},
                  kBudget);
    const double peak = measure_int8_peak();
    const auto cells = [&](const Timing& time) {
      const double each = time.best / static_cast<double>(count);
      return std::format("{:.0f} | {:.0f}% | {:.0f}%", 1e6 * each, 100 * times[2].best / time.best,
                         100 * operations(m, kN, kK) / each / peak);
    };
    std::println("| {} | {} | {} | {:.0f} |", label(m), cells(times[0]), cells(times[1]),
                 1e-9 * static_cast<double>(memory.bytes()) / times[2].best);
    std::fflush(stdout);
  }
}

void prefill(const std::string& a_type, const std::string& b_type, const Dims& size) {
  const int64_t m = size[0], n = size[1], k = size[2];
  const std::string label = std::format("{} x {}, {} x {} x {}", a_type, b_type, m, n, k);
  if (!wanted(label)) return;
  const Matrices a(a_type, 1, m, k);
  const Matrices b(b_type, 1, n, k);
  const Prepacked packed = pack(b.as_b());
  const OnednnMatmul peer(expanded(a.as_a()), expanded(b.as_b()), a_type == "fp32");
  const Tensor out(a_type == "fp32" ? DType::float32 : DType::bfloat16, {m, n});
  const auto multiply = [&](const Operand& weights) {
    return [&, weights] {
      if (a_type == "mxint8") a.requantize();
      matmul(a.as_a(), weights, out);
    };
  };
  const std::vector<Timing> times =
      time_jobs({multiply(packed), multiply(b.as_b()), std::cref(peer)}, kBudget);
  if (!compare(peer.result(), out, {.rtol = 0.02, .atol = 0.5, .max_error_ratio = 1e-3}).passed) {
    throw std::runtime_error("the peer computed something else");
  }
  const double giga = 1e-9 * operations(m, n, k);
  std::println("| {} | {:.0f} | {:.2f} | {:.2f} | {:.0f} ({}) |", label, giga / times[0].best,
               times[2].best / times[0].best, times[2].best / times[1].best, giga / times[2].best,
               name(peer.dtype()));
  std::fflush(stdout);
}

/// Each token picks 4 of 32 experts, expert e with a weight of 1 / (e + 1).
std::vector<int64_t> skewed_routing(int tokens) {
  std::vector<int64_t> sizes(32);
  std::mt19937 engine(1);
  for (int token = 0; token < tokens; ++token) {
    std::vector<double> weights;
    for (size_t e = 0; e < sizes.size(); ++e) weights.push_back(1.0 / static_cast<double>(e + 1));
    for (int pick = 0; pick < 4; ++pick) {
      const int expert = std::discrete_distribution(weights.begin(), weights.end())(engine);
      weights[expert] = 0;
      ++sizes[expert];
    }
  }
  return sizes;
}

void experts(const std::string& a_type) {
  const std::string label = std::format("experts {} x mxfp4, 512 tokens", a_type);
  if (!wanted(label)) return;
  const std::vector<int64_t> sizes = skewed_routing(512);
  const Matrices weights("mxfp4", 32, kN, kK);
  const Matrices a(a_type, 1, 2048, kK);
  std::vector<Matrices> parts;
  for (const int64_t size : sizes) parts.emplace_back(a_type, 1, size, kK);
  const Tensor out(DType::bfloat16, {2048, kN});
  const auto one_by_one = [&] {
    for (int64_t e = 0, row = 0; e < 32; row += sizes[e++]) {
      matmul(parts[e].as_a(), weights.as_b(e),
             {static_cast<uint16_t*>(out.data) + row * kN, out.dtype, {sizes[e], kN}});
    }
  };
  const std::vector<Timing> times = time_jobs(
      {[&] { grouped_matmul(a.as_a(), weights.all_as_b(), {sizes}, out); }, one_by_one}, kBudget);
  std::println("| {} | {:.0f} | {:.0f} | {:.2f} |", label, 1e3 * times[0].best, 1e3 * times[1].best,
               times[0].best / times[1].best);
}

}  // namespace

int main(int argc, char** argv) try {
  filter = argc > 1 ? argv[1] : "";
  const Isa isa = Context().resolved_isa();
  limit_onednn_to(isa);
  std::println("{}, {} threads, {}, {}", cpu_name(), available_threads(), name(isa),
               onednn_version());

  std::print(
      "\n| Case | Prepacked, us | Of reading | Of int8 peak | As stored, us | Of reading | Of int8 "
      "peak | Reading, GB/s |\n");
  std::println("|---|--:|--:|--:|--:|--:|--:|--:|");
  decode("bf16", "mxfp4", {1, 2, 4, 8, 16, 32});
  decode("mxint8", "mxfp4", {1, 8, 32});
  decode("mxfp4", "mxfp4", {1, 8});
  for (const char* type : {"nvfp4", "hif4", "mxfp8", "bf16"}) decode("bf16", type, {1});

  std::print(
      "\n| Case | Prepacked, GOP/s | Ratio | As stored, ratio | oneDNN GOP/s "
      "|\n|---|--:|--:|--:|--:|\n");
  for (const char* type : {"bf16", "mxint8"}) prefill(type, "mxfp4", {512, kN, kK});
  for (const char* type : {"hif4", "nvfp4", "mxfp8"}) prefill(type, type, {4096, 4096, 4096});
  for (const char* type : {"fp32", "bf16"}) {
    for (const Dims& size : {Dims{256, 512, 1024}, Dims{4096, 4096, 4096}})
      prefill(type, type, size);
  }
  prefill("bf16", "nvfp4", {77, 3001, 1234});
  prefill("fp32", "fp32", {1000, 999, 70});
  prefill("fp32", "fp32", {64, 64, 64});

  std::println("\n| Case | Grouped, ms | One by one, ms | Ratio |\n|---|--:|--:|--:|");
  for (const char* type : {"bf16", "mxint8"}) experts(type);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
