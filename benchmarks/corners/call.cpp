// The C++ side of the search for slow corners (docs/performance.md). It prints JSON.
//
//   corner-call                              the machine's ceilings
//   corner-call FILE OPERATOR [WORD...]      the time of one call on the tensors a and b of FILE,
//                                            which must give its tensor `out`

#include <cstring>
#include <print>
#include <string>
#include <vector>

#include "../streaming_copy.h"
#include "../streaming_read.h"
#include "matmul/kernel_table.h"
#include "nibblas/nibblas.h"

namespace {

using namespace nibblas;

void print_ceilings() {
  const Tensor from(DType::uint8, {int64_t{1} << 29});
  const Tensor to(DType::uint8, from.shape);
  std::memset(from.data, 1, from.bytes());
  const std::vector<Timing> times =
      time_jobs({[&] { streaming_read(from.data, from.bytes()); },
                 [&] { streaming_copy(from.data, to.data, from.bytes()); }},
                {.seconds = 0.2});
  const auto bytes = static_cast<double>(from.bytes());
  std::print(R"({{"read": {}, "copy": {})", bytes / times[0].best, 2 * bytes / times[1].best);
  for (const Compute compute : {Compute::int8, Compute::bfloat16, Compute::float32}) {
    std::print(R"(, "{}": {})", describe(compute).name, measure_peak(compute, {}));
  }
  std::println("}}");
}

/// A copy in ordinary memory, whose pages and alignment differ from a mapped file's.
StoredTensor in_memory(StoredTensor tensor) {
  for (SharedBytes& part : tensor.parts) {
    const auto copy = std::make_shared<Tensor>(DType::uint8, Dims{part.size()});
    std::memcpy(copy->data, part.data(), part.size());
    part = {std::span(static_cast<const uint8_t*>(copy->data), part.size()), copy};
  }
  return tensor;
}

bool is_dense(const StoredTensor& tensor) { return std::holds_alternative<DenseSpec>(tensor.spec); }

class Call {
 public:
  Call(const Checkpoint& file, std::vector<std::string> words)
      : file_(file), words_(std::move(words)), a_(in_memory(file.at("a"))) {}

  void time(const std::string& name) const {
    const StoredTensor& expected = file_.at("out");
    if (is_dense(expected)) {
      const Tensor out(expected.dense().dtype, expected.dense().shape);
      report(dense_job(name, out), out.data, expected);
    } else {
      const BlockTensor out(std::get<BlockSpec>(expected.spec));
      report(block_job(name, out), out.codes.data, expected);
    }
  }

 private:
  struct Job {
    std::function<void()> run;
    std::string_view compute = {};
  };

  static void report(const Job& job, const void* out, const StoredTensor& expected) {
    const double seconds = time_jobs({job.run}, {.seconds = 0.01, .min_runs = 2})[0].best;
    if (std::memcmp(out, expected.parts[kElements].data(), expected.parts[kElements].size()) != 0) {
      throw std::runtime_error("C++ and Python computed different results");
    }
    std::print(R"({{"seconds": {}, "compute": "{}"}})", seconds, job.compute);
  }

  Job dense_job(const std::string& name, const Tensor& out) const {
    if (name == "dequantize") return {[&, x = a_.blocks()] { dequantize(x, out); }};
    if (name == "permute")
      return {[&, x = a_.dense(), axes = numbers()] { permute(x, axes, out); }};
    const StoredTensor stored = in_memory(file_.at("b"));
    const Operand a = operand(a_, has("trans-a"));
    const Operand b =
        has("prepack") ? pack(operand(stored, has("trans-b"))) : operand(stored, has("trans-b"));
    const auto run = [&, stored, a, b, sizes = numbers()] {
      sizes.empty() ? matmul(a, b, out) : grouped_matmul(a, b, {sizes}, out);
    };
    return {run, explain_matmul(a, b).compute};
  }

  Job block_job(const std::string& name, const BlockTensor& out) const {
    if (name == "quantize") return {[&, x = a_.dense()] { quantize(x, out); }};
    return {[&, x = a_.blocks(), axes = numbers()] { permute(x, axes, out); }};
  }

  static Operand operand(const StoredTensor& tensor, bool transposed) {
    if (is_dense(tensor)) return transposed ? tensor.dense().transposed() : tensor.dense();
    return transposed ? tensor.blocks().transposed() : tensor.blocks();
  }

  bool has(std::string_view word) const { return std::ranges::count(words_, word) > 0; }

  /// The axes of a permute, or the sizes of a matmul's groups.
  Dims numbers() const {
    Dims found;
    for (const std::string& word : words_) {
      if (std::isdigit(word[0]) != 0) found.push_back(std::stoll(word));
    }
    return found;
  }

  const Checkpoint& file_;
  std::vector<std::string> words_;
  StoredTensor a_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    print_ceilings();
  } else {
    Call(open_checkpoint(argv[1]), {argv + 3, argv + argc}).time(argv[2]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
