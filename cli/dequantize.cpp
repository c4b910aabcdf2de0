#include "commands.h"
#include "recode_job.h"

namespace nibblas::cli {
namespace {

class Dequantize : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Decode a quantized tensor or checkpoint",
        "nibblas dequantize model-mxfp4.safetensors --out-dtype bf16 --output model.safetensors\n"
        "  nibblas dequantize codes.bin --scale scales.bin --format mxfp8 --layout ascend \\\n"
        "    --shape 256x1024 --output x.npy");
    job_.input.declare(flags);
    job_.output.declare_dense(flags, "A raw, .npy or safetensors file, or a folder");
    flags.value("--out-dtype", "DTYPE", "fp32, bf16 or fp16. Default: float32", dtype_,
                parse_float_dtype);
    job_.declare(flags);
  }

  int run() override {
    job_.joins_parts = true;
    job_.run([&](auto tensors) { return plan_dequantize(tensors, dtype_, job_.selection); });
    return 0;
  }

 private:
  RecodeJob job_;
  DType dtype_ = DType::float32;
};

}  // namespace

std::unique_ptr<Command> make_dequantize() { return std::make_unique<Dequantize>(); }

}  // namespace nibblas::cli
