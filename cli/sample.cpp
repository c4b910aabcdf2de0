#include "nibblas/sample.h"

#include <filesystem>
#include <format>
#include <print>

#include "commands.h"
#include "nibblas/file.h"
#include "nibblas/matmul.h"
#include "product.h"

namespace nibblas::cli {
namespace {

class Sample : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Write random inputs and their exact product, under the names of Ascend's MXFP4 sample",
        "nibblas sample --m 256 --n 512 --k 1024 --data full --seed 1");
    product_.default_to(Format::mxfp4_e1m2, ScaleLayout::ascend);
    product_.out_dtype = DType::bfloat16;
    product_.declare(flags);
    flags.value("--data", "KIND",
                "sample, full, wide, gaussian, student-t or outliers. Default: sample", data_,
                parse_sample_data);
    flags.value("--seed", "N", "Default: 0", seed_, parse_size);
    flags.path("--dir", "The folder that gets input/ and output/. Default: the current one",
               folder_);
    flags.context(context_);
  }

  int run() override {
    std::print("{}", product_.describe());
    const Tensor golden(product_.out_dtype, {product_.m, product_.n});
    const StoredTensor stored_a = product_.draw('a', data_, seed_, context_);
    const StoredTensor stored_b = product_.draw('b', data_, seed_, context_);
    const Operand a = product_.a().oriented(stored_a);
    const Operand b = product_.b().oriented(stored_b);
    matmul(a, b, golden, {.accumulate = Accumulate::exact}, context_);

    write_parts("input/x1", stored_a);
    write_parts("input/x2", stored_b);
    write("output/golden.bin", golden.data, golden.bytes());
    files_.commit();

    std::println("{}{}", written_,
                 sums_are_exact_in_float32(a, b, context_)
                     ? "fp32 sums are exact in any order: a device must match bit for bit"
                     : "fp32 sums may round, depending on their order: compare with a tolerance");
    return 0;
  }

 private:
  void write_parts(const std::string& stem, const StoredTensor& tensor) {
    constexpr const char* kEndings[] = {"_gm.bin", "_scale_gm.bin", "_global_scale_gm.bin"};
    for (size_t i = 0; i < tensor.parts.size(); ++i) {
      write(stem + kEndings[i], tensor.parts[i].data(), tensor.parts[i].size());
    }
  }

  void write(const std::string& name, const void* data, int64_t bytes) {
    files_.add(folder_ / name).write(data, bytes);
    written_ += std::format("wrote {} ({} bytes)\n", (folder_ / name).string(), bytes);
  }

  ProductFlags product_;
  SampleData data_ = SampleData::sample;
  int64_t seed_ = 0;
  std::filesystem::path folder_;
  Context context_;
  OutputFiles files_;
  std::string written_;
};

}  // namespace

std::unique_ptr<Command> make_sample() { return std::make_unique<Sample>(); }

}  // namespace nibblas::cli
