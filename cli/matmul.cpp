#include "nibblas/matmul.h"

#include <fmt/core.h>

#include <chrono>

#include "commands.h"
#include "files.h"
#include "nibblas/error.h"
#include "product.h"

namespace nibblas::cli {
namespace {

class Matmul : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Multiply block-scaled matrices from files, exactly",
        "nibblas matmul --m 256 --n 512 --k 1024 --format mxfp4_e1m2 --layout ascend \\\n"
        "    --a input/x1_gm.bin --a-scale input/x1_scale_gm.bin \\\n"
        "    --b input/x2_gm.bin --b-scale input/x2_scale_gm.bin \\\n"
        "    --out-dtype bf16 --output output/output.bin");
    product_.declare(flags);
    flags.path("--a", "A's codes", a_, Need::required);
    flags.path("--a-scale", "A's scales", a_scale_, Need::required);
    flags.path("--b", "B's codes", b_, Need::required);
    flags.path("--b-scale", "B's scales", b_scale_, Need::required);
    flags.path("--bias", "N values, added to every row", bias_);
    flags.value("--bias-dtype", "DTYPE", "fp32, bf16 or fp16. Default: float32", bias_dtype_,
                parse_dtype);
    flags.path("--output", "Where to write C, [M, N]", output_, Need::required);
    flags.value("--tiling", "MxNxK", "Tile sizes. They never change the result", options_.tiling,
                parse_tiling);
    flags.context(context_);
  }

  int run() override {
    fmt::print("{}", product_.describe());
    const RawBlockFiles a(a_, a_scale_, product_.a().spec, "A");
    const RawBlockFiles b(b_, b_scale_, product_.b().spec, "B");
    const std::optional<MappedFile> bias = map_bias();
    check_not_an_input(output_, {{a_, a_scale_, b_, b_scale_, bias_.value_or("")}});

    const Tensor out(product_.out_dtype, {product_.m, product_.n});
    OutputFile file(output_);
    const auto start = std::chrono::steady_clock::now();
    matmul(product_.a().oriented(a.view()), product_.b().oriented(b.view()), out, options_,
           context_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    file.write(out.data, out.bytes());
    file.commit();
    fmt::print("{} on {}; wrote {}\n", describe_speed(product_, elapsed.count()),
               name(context_.resolved_isa()), output_);
    return 0;
  }

 private:
  std::optional<MappedFile> map_bias() {
    if (!bias_) {
      if (bias_dtype_) throw ValueError("--bias-dtype needs --bias");
      return {};
    }
    const DType dtype = bias_dtype_.value_or(DType::float32);
    fmt::print("bias: {} [N] = [{}]\n", name(dtype), product_.n);
    MappedFile file = map_raw(*bias_, fmt::format("the bias in {}", name(dtype)), {product_.n},
                              [&](const Dims& shape) { return contiguous_bytes(dtype, shape); });
    options_.bias = TensorView(file.data(), dtype, {product_.n});
    return file;
  }

  ProductFlags product_;
  std::string a_, a_scale_, b_, b_scale_, output_;
  std::optional<std::string> bias_;
  std::optional<DType> bias_dtype_;
  MatmulOptions options_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_matmul() { return std::make_unique<Matmul>(); }

}  // namespace nibblas::cli
