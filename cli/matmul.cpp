#include "nibblas/matmul.h"

#include <chrono>
#include <format>
#include <print>

#include "commands.h"
#include "group_flags.h"
#include "nibblas/error.h"
#include "output.h"
#include "product.h"

namespace nibblas::cli {
namespace {

/// A dense tensor that the epilogue adds.
struct AddendFlags {
  std::string name;
  std::optional<Location> file = {};
  std::optional<DType> dtype = {};

  void declare(Flags& flags, const std::string& help) {
    flags.value("--" + name, "PATH[:NAME]", help, file, parse_location);
    flags.value("--" + name + "-dtype", "DTYPE",
                "fp32, bf16 or fp16. Default for a raw file: float32", dtype, parse_dtype);
  }

  std::optional<StoredTensor> open(const Dims& raw_shape, Inputs& inputs) const {
    if (!file) {
      if (dtype) throw ValueError(std::format("--{0}-dtype needs --{0}", name));
      return {};
    }
    StoredTensor tensor;
    if (file->kind == FileKind::raw) {
      const DenseSpec spec{dtype.value_or(DType::float32), raw_shape};
      tensor = {
          "", spec, {inputs.open_part(*file, spec, "the " + name + " in " + type_name(spec))}};
    } else {
      tensor = inputs.open_described(*file);
    }
    const TensorView values = tensor.dense();
    if (dtype && values.dtype != dtype) {
      throw ValueError(std::format("{} is {}, which contradicts --{}-dtype", file->text,
                                   type_name(tensor.spec), name));
    }
    std::println("{}: {}", name, to_string(tensor.spec));
    return tensor;
  }
};

class Matmul : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Multiply block-scaled or dense matrices from files",
        "nibblas matmul --m 256 --n 512 --k 1024 --format mxfp4_e1m2 --layout ascend \\\n"
        "    --a input/x1_gm.bin --a-scale input/x1_scale_gm.bin \\\n"
        "    --b input/x2_gm.bin --b-scale input/x2_scale_gm.bin \\\n"
        "    --out-dtype bf16 --output output/output.bin\n"
        "  nibblas matmul --a x.npy --b model.safetensors:up.weight --trans-b --output y.npy");
    product_.make_sizes_optional();
    product_.declare(flags);
    declare_operand(flags, "a", "A", a_);
    declare_operand(flags, "b", "B", b_);
    groups_.declare(flags);
    bias_.declare(flags, "N values, added to every row. With groups, [E, N]");
    flags.value("--activation", "NAME", "swiglu_oai, which halves N", options_.activation,
                parse_activation);
    residual_.declare(flags, "Values of the output's shape, added last");
    flags.value("--accumulate", "HOW", "fast (default) or exact", options_.accumulate,
                parse_accumulate);
    output_.declare_dense(flags, "Where to write C, [M, N]: a raw, .npy or safetensors file");
    flags.value("--tiling", "MxNxK", "Tile sizes. They never change the result", options_.tiling,
                parse_tiling);
    flags.context(context_);
  }

  int run() override {
    const std::optional<Groups> groups = groups_.open(inputs_);
    const Dims experts = groups ? Dims{std::ssize(groups->values)} : Dims{};
    product_.set_batch('b', experts);
    std::optional<StoredTensor> stored_a = open_if_whole('a', a_);
    std::optional<StoredTensor> stored_b = open_if_whole('b', b_);
    take_shape_of_codes('a', a_);
    take_shape_of_codes('b', b_);
    const Dims shape = output_shape(groups.has_value());
    std::print("{}", product_.describe(shape));
    if (!stored_a) stored_a = open_parts('a', a_);
    if (!stored_b) stored_b = open_parts('b', b_);
    const std::optional<StoredTensor> bias =
        bias_.open(groups ? Dims{experts[0], product_.n} : Dims{product_.n}, inputs_);
    const std::optional<StoredTensor> residual = residual_.open(shape, inputs_);
    if (bias) options_.bias = bias->dense();
    if (residual) options_.residual = residual->dense();

    const Operand a = product_.a().oriented(*stored_a);
    const Operand b = product_.b().oriented(*stored_b);
    const Tensor out(product_.out_dtype, shape);
    const StoredTensor result = stored("output", out);
    Output output(output_, {result.name, result.spec}, inputs_);
    const auto start = std::chrono::steady_clock::now();
    groups ? grouped_matmul(a, b, *groups, out, options_, context_)
           : matmul(a, b, out, options_, context_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const int64_t products = element_count(Dims(std::span(shape.begin(), shape.size() - 2)));
    std::println("{} on {}", describe_speed(product_, elapsed.count(), products),
                 name(context_.resolved_isa()));
    write_tensor(result, output.sink());
    output.commit();
    return 0;
  }

 private:
  static void declare_operand(Flags& flags, const std::string& letter, const std::string& capital,
                              InputFlags& operand) {
    flags.value("--" + letter, "PATH[:NAME]",
                capital + ": dense values, a block tensor that nibblas stored, or else its codes",
                operand.file, parse_location, Need::required);
    flags.value("--" + letter + "-scale", "PATH[:NAME]", "The scales of those codes",
                operand.scales, parse_location);
    flags.value("--" + letter + "-global-scale", "X|PATH",
                "Their nvfp4 multiplier, or a file of float32", operand.global_scale, as_typed);
  }

  std::optional<StoredTensor> open_if_whole(char letter, const InputFlags& operand) {
    if (operand.scales) return {};
    if (operand.global_scale) {
      throw ValueError(std::format("--{0}-global-scale goes with --{0}-scale", letter));
    }
    if (operand.file.kind == FileKind::raw) return {};
    const std::optional<OperandType> type = product_.given_type(letter);
    const DType* dtype = type ? std::get_if<DType>(&*type) : nullptr;
    StoredTensor tensor =
        inputs_.open_described(operand.file, dtype != nullptr ? *dtype : DType::uint8);
    if (!std::holds_alternative<BlockSpec>(tensor.spec) &&
        (storage_bits(tensor.dense().dtype) <= 8 || (type && dtype == nullptr))) {
      throw TypeError(
          std::format("{} is {}: give --{}-scale if it holds codes, or else quantize it first",
                      operand.file.text, to_string(tensor.spec), letter));
    }
    product_.adopt(letter, tensor.spec, operand.file.text);
    return tensor;
  }

  /// Bytes of 4-bit codes hide an odd length, so sizes that are known go first.
  void take_shape_of_codes(char letter, const InputFlags& operand) {
    if (!operand.scales) return;
    const OperandType type = product_.type(letter);
    if (!std::holds_alternative<Format>(type)) {
      throw ValueError(std::format("--{}-scale: {} has no scales", letter, name(type)));
    }
    if (operand.file.kind == FileKind::raw || product_.knows_shape(letter)) return;
    product_.adopt_shape(letter, inputs_.shape_of_codes(operand.file, std::get<Format>(type)),
                         operand.file.text);
  }

  StoredTensor open_parts(char letter, const InputFlags& operand) {
    const TensorSpec spec = product_.operand(letter).spec;
    const std::string what = letter == 'a' ? "A" : "B";
    if (const auto* dense = std::get_if<DenseSpec>(&spec)) {
      return {
          what, spec, {inputs_.open_part(operand.file, *dense, what + " in " + type_name(spec))}};
    }
    const auto& blocks = std::get<BlockSpec>(spec);
    needed(operand.scales, std::format("--{}-scale", letter), operand.file);
    if (blocks.format == Format::nvfp4) {
      needed(operand.global_scale, std::format("--{}-global-scale", letter), operand.file);
    }
    return inputs_.open_parts(operand, blocks, what);
  }

  Dims output_shape(bool grouped) const {
    const auto oriented = [](const StoredOperand& operand) {
      return operand.transposed ? shape_of(operand.spec).transposed() : shape_of(operand.spec);
    };
    const Dims a = oriented(product_.a());
    const Dims shape = matmul_shape(a, oriented(product_.b()), options_.activation);
    return grouped ? Dims{product_.m, shape.back()} : shape;
  }

  ProductFlags product_;
  InputFlags a_, b_;
  GroupFlags groups_;
  AddendFlags bias_{"bias"};
  AddendFlags residual_{"residual"};
  OutputFlags output_;
  Inputs inputs_;
  MatmulOptions options_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_matmul() { return std::make_unique<Matmul>(); }

}  // namespace nibblas::cli
