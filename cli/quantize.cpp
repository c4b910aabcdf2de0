
#include <format>

#include "commands.h"
#include "recode_job.h"

namespace nibblas::cli {
namespace {

class Quantize : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Quantize a tensor or a checkpoint, and report the error",
        "nibblas quantize model.safetensors --format mxfp4 --output model-mxfp4.safetensors\n"
        "  nibblas quantize model/ --format nvfp4 --convention compressed-tensors --output out/\n"
        "  nibblas quantize x.bin --dtype bf16 --shape 256x1024 --format mxfp8 --preset ascend \\\n"
        "    --layout ascend --output codes.bin --output-scale scales.bin");
    job_.input.declare_dense(flags);
    job_.output.declare(flags, "A safetensors file or a folder; or a raw or .npy file of codes");
    flags.value("--format", "NAME", "The block format to write (see nibblas info)", format_,
                parse_format);
    flags.value("--axis", "N", "The axis to block along. Default: -1", axis_, parse_integer);
    flags.value("--layout", "NAME", "plain (default), ascend, swizzled or ascend_nz", layout_,
                parse_scale_layout);
    flags.value("--scale-order", "ORDER", "k-inner or k-outer. Default: as the codes", scale_order_,
                parse_scale_order);
    declare_options(flags, job_.options.quantize);
    flags.value("--cast", "DTYPE", "Instead of --format: round each element, with no scales", cast_,
                parse_dtype);
    flags.toggle("--saturate", "With --cast: overflow gives the largest finite value",
                 job_.options.cast.saturate);
    flags.value("--convention", "NAME",
                "Write a model as compressed-tensors, gpt-oss or nibblas loads it, with its config",
                job_.convention, parse_convention);
    job_.declare(flags);
  }

  int run() override {
    if (format_.has_value() == cast_.has_value())
      throw ValueError("give either --format or --cast");
    const TensorSpec target = format_ ? TensorSpec(block_target()) : cast_target();
    job_.run([&](auto tensors) {
      return plan_quantize(tensors, target, job_.selection, job_.convention);
    });
    return 0;
  }

 private:
  using GlobalScale = std::variant<float, GlobalScope>;

  static GlobalScale parse_global_scale(std::string_view text) {
    const std::optional<float> number = read_float(text);
    return number ? GlobalScale(*number) : parse_global_scope(text);
  }

  void declare_options(Flags& flags, QuantizeOptions& options) {
    flags.value("--rule", "NAME", "How an MX scale is chosen: floor (default), ceil, even or rceil",
                options.rule, parse_scale_rule);
    flags.value("--rounding", "NAME", "even (default), away, toward_zero or floor",
                options.rounding, parse_rounding);
    flags.value("--preset", "NAME",
                "Write the bytes of ascend, torchao, ggml, modelopt or hif4_paper", options.preset,
                parse_preset);
    flags.value("--scale-alg", "N", "With --preset ascend: its scaleAlg", options.scale_alg,
                parse_integer);
    flags.value("--dst-type-max", "X", "With --scale-alg 2: its dstTypeMax", options.dst_type_max,
                parse_number);
    flags.value("--block-size", "N", "Elements that share an MX scale: 32 (default), 64, ... 1024",
                options.block_size, parse_integer);
    flags.value("--min-amax", "X", "Scale an MX block as if its largest magnitude were at least X",
                options.min_amax, parse_number);
    flags.value("--global-scale", "X|SCOPE",
                "nvfp4's multiplier, or find one per tensor (default), expert or row",
                global_scale_, parse_global_scale);
  }

  BlockSpec block_target() {
    if (job_.options.cast.saturate) throw ValueError("--saturate goes with --cast");
    BlockSpec spec{*format_,
                   {},
                   axis_.value_or(-1),
                   layout_.value_or(ScaleLayout::plain),
                   scale_order_.value_or(ScaleOrder::follow)};
    if (global_scale_ && format_ != Format::nvfp4) {
      throw ValueError(std::format("--global-scale: {} has none", name(*format_)));
    }
    if (global_scale_ && std::holds_alternative<float>(*global_scale_)) {
      job_.options.quantize.global_scale = {&std::get<float>(*global_scale_), DType::float32, {}};
    } else if (global_scale_) {
      spec.global_scope = std::get<GlobalScope>(*global_scale_);
    }
    check_options(spec.format, job_.options.quantize);
    return spec;
  }

  DenseSpec cast_target() const {
    const QuantizeOptions& options = job_.options.quantize;
    if (axis_ || layout_ || scale_order_ || global_scale_ || options.rule || options.rounding ||
        options.preset || options.scale_alg || options.dst_type_max || options.block_size ||
        options.min_amax || job_.convention) {
      throw ValueError("--cast has no blocks or scales, and takes only --saturate");
    }
    return {*cast_, {}};
  }

  RecodeJob job_;
  std::optional<Format> format_;
  std::optional<DType> cast_;
  std::optional<int> axis_;
  std::optional<ScaleLayout> layout_;
  std::optional<ScaleOrder> scale_order_;
  std::optional<GlobalScale> global_scale_;
};

}  // namespace

std::unique_ptr<Command> make_quantize() { return std::make_unique<Quantize>(); }

}  // namespace nibblas::cli
