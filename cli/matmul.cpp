#include "nibblas/matmul.h"

#include <fmt/core.h>

#include <chrono>

#include "commands.h"
#include "nibblas/error.h"
#include "output.h"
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
        "    --out-dtype bf16 --output output/output.bin\n"
        "  nibblas matmul --a x.safetensors --b model.safetensors:up.weight --trans-b --output "
        "y.npy");
    product_.make_sizes_optional();
    product_.declare(flags);
    flags.value("--a", "PATH[:NAME]", "A: a block tensor that nibblas stored, or else its codes",
                a_.file, parse_location, Need::required);
    flags.value("--a-scale", "PATH[:NAME]", "A's scales, if --a is its codes", a_.scales,
                parse_location);
    flags.value("--b", "PATH[:NAME]", "B, likewise", b_.file, parse_location, Need::required);
    flags.value("--b-scale", "PATH[:NAME]", "B's scales", b_.scales, parse_location);
    flags.value("--bias", "PATH[:NAME]", "N values, added to every row", bias_, parse_location);
    flags.value("--bias-dtype", "DTYPE", "fp32, bf16 or fp16. Default for a raw file: float32",
                bias_dtype_, parse_dtype);
    output_.declare_dense(flags, "Where to write C, [M, N]: a raw, .npy or safetensors file");
    flags.value("--tiling", "MxNxK", "Tile sizes. They never change the result", options_.tiling,
                parse_tiling);
    flags.context(context_);
  }

  int run() override {
    std::optional<StoredTensor> a = open_if_whole('a', a_);
    std::optional<StoredTensor> b = open_if_whole('b', b_);
    take_shape_of_codes('a', a_);
    take_shape_of_codes('b', b_);
    fmt::print("{}", product_.describe());
    if (!a) a = inputs_.open_parts(a_, product_.a().spec, "A");
    if (!b) b = inputs_.open_parts(b_, product_.b().spec, "B");
    const std::optional<StoredTensor> bias = open_bias();
    if (bias) options_.bias = bias->dense();

    const Tensor out(product_.out_dtype, {product_.m, product_.n});
    const StoredTensor result = stored("output", out);
    Output output(output_, {result.name, result.spec}, inputs_);
    const auto start = std::chrono::steady_clock::now();
    matmul(product_.a().oriented(a->blocks()), product_.b().oriented(b->blocks()), out, options_,
           context_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    fmt::print("{} on {}\n", describe_speed(product_, elapsed.count()),
               name(context_.resolved_isa()));
    write_tensor(result, output.sink());
    output.commit();
    return 0;
  }

 private:
  std::optional<StoredTensor> open_if_whole(char letter, const InputFlags& operand) {
    if (operand.scales) return {};
    const std::string& file = operand.file.text;
    if (operand.file.kind == FileKind::raw) {
      throw ValueError(fmt::format("give --{}-scale: {} is a raw file", letter, file));
    }
    StoredTensor tensor = inputs_.open_described(operand.file, DType::uint8);
    const auto* spec = std::get_if<BlockSpec>(&tensor.spec);
    if (spec == nullptr) {
      throw TypeError(
          fmt::format("{} is {}: quantize it first, or give --{}-scale if it holds codes", file,
                      to_string(tensor.spec), letter));
    }
    product_.adopt(letter, *spec, file);
    return tensor;
  }

  /// Bytes of 4-bit codes hide an odd length, so sizes that are known go first.
  void take_shape_of_codes(char letter, const InputFlags& operand) {
    if (operand.file.kind == FileKind::raw || product_.knows_shape(letter)) return;
    product_.adopt_shape(letter, inputs_.shape_of_codes(operand.file, product_.format(letter)),
                         operand.file.text);
  }

  std::optional<StoredTensor> open_bias() {
    if (!bias_) {
      if (bias_dtype_) throw ValueError("--bias-dtype needs --bias");
      return {};
    }
    StoredTensor bias;
    if (bias_->kind == FileKind::raw) {
      const DenseSpec spec{bias_dtype_.value_or(DType::float32), {product_.n}};
      bias = {"", spec, {inputs_.open_part(*bias_, spec, "the bias in " + type_name(spec))}};
    } else {
      bias = inputs_.open_described(*bias_);
    }
    const TensorView values = bias.dense();
    if (bias_dtype_ && values.dtype != bias_dtype_) {
      throw ValueError(
          fmt::format("{} is {}, which contradicts --bias-dtype", bias_->text, name(values.dtype)));
    }
    fmt::print("bias: {} [N] = {}\n", name(values.dtype), to_string(values.shape));
    return bias;
  }

  ProductFlags product_;
  InputFlags a_, b_;
  std::optional<Location> bias_;
  std::optional<DType> bias_dtype_;
  OutputFlags output_;
  Inputs inputs_;
  MatmulOptions options_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_matmul() { return std::make_unique<Matmul>(); }

}  // namespace nibblas::cli
