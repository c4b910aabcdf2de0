
#include <format>

#include "commands.h"
#include "nibblas/layouts.h"
#include "owned.h"
#include "recode_job.h"

namespace nibblas::cli {
namespace {

/// Arrangements that no file describes, so they are named on the way in and on the way out.
enum class Packing { gguf, nz };

Packing parse_packing(std::string_view text) {
  if (text == "gguf") return Packing::gguf;
  if (text == "nz") return Packing::nz;
  throw ValueError(std::format("unknown packing '{}': choose from gguf, nz", text));
}

class Convert : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Change a scale layout, a packing or the kind of file, without loss",
        "nibblas convert model-mxfp4.safetensors --to-layout swizzled --output out.safetensors\n"
        "  nibblas convert model-mxfp4.safetensors:up.weight --to gguf --output blocks.npy");
    job_.input.declare(flags);
    job_.output.declare(flags, "A raw, .npy or safetensors file, or a folder");
    flags.value("--to-layout", "NAME", "plain, ascend, swizzled or ascend_nz. Default: the input's",
                layout_, parse_scale_layout);
    flags.value("--to-scale-order", "ORDER", "k-inner, k-outer or follow", order_,
                parse_scale_order);
    flags.value("--from", "gguf|nz", "The input is GGUF blocks, or is in Ascend's NZ layout", from_,
                parse_packing);
    flags.value("--to", "gguf|nz", "Write one tensor so", to_, parse_packing);
    flags.value("--c0", "N", "The width of an NZ fractal. Default: 32 bytes of elements", c0_,
                parse_size);
    job_.declare(flags);
  }

  int run() override {
    check_flags();
    if (!from_ && !to_) {
      job_.run([&](auto tensors) { return plan(tensors); });
      return 0;
    }
    const StoredTensor tensor = laid_out(from_ == Packing::gguf ? read_gguf()
                                         : from_                ? read_nz()
                                                                : inputs_.open(job_.input));
    if (to_) {
      write_packed(tensor);
    } else {
      write_output(job_.output, tensor, inputs_);
    }
    return 0;
  }

 private:
  void check_flags() const {
    const bool selects = !job_.selection.include.empty() || !job_.selection.exclude.empty();
    if (selects && !layout_ && !order_) {
      throw ValueError("--include and --exclude go with --to-layout; pick one tensor as PATH:NAME");
    }
    if (c0_ != 0 && from_ != Packing::nz && to_ != Packing::nz) {
      throw ValueError("--c0 goes with --from nz or --to nz");
    }
    if ((from_ == Packing::gguf && (job_.input.scales || job_.input.layout)) ||
        (to_ == Packing::gguf && (layout_ || order_))) {
      throw ValueError("GGUF blocks hold their own scales, in their own layout");
    }
  }

  RecodePlan plan(std::span<const StoredTensor> tensors) const {
    if (layout_ || order_) {
      return plan_layout(tensors, layout_, order_.value_or(ScaleOrder::follow), job_.selection);
    }
    RecodePlan copies;
    for (const StoredTensor& tensor : tensors) copies.push_back({tensor.spec});
    return copies;
  }

  StoredTensor laid_out(StoredTensor tensor) const {
    if (!layout_ && !order_) return tensor;
    const auto spec = std::get<BlockSpec>(plan({&tensor, 1}).front().to);
    const BlockTensor target(spec);
    convert_scales(tensor.blocks(), target, job_.context);
    tensor.spec = spec;
    tensor.parts[kScales] = owned("", target).parts[kScales];
    return tensor;
  }

  StoredTensor read_gguf() {
    InputFlags flags = job_.input;
    flags.layout = ScaleLayout::plain;
    const Format format = needed(flags.format, "--format", flags.file);
    const Dims shape =
        flags.shape || flags.file.kind == FileKind::raw
            ? needed(flags.shape, "--shape", flags.file)
            : shape_from_gguf(format, shape_of(inputs_.open_described(flags.file).spec));
    const BlockSpec spec = flags.block_spec(shape);
    const DenseSpec packed{DType::uint8, gguf_shape(format, shape)};
    const SharedBytes blocks = inputs_.open_part(flags.file, packed, "GGUF data");

    const BlockTensor out(spec);
    StoredTensor tensor{name_from(flags.file), spec, owned("", out).parts};
    tensor.parts.resize(kGlobalScale);  // which the blocks do not hold
    inputs_.add_missing_parts(tensor, flags, "the input");
    from_gguf({blocks.data(), packed.dtype, packed.shape}, out, job_.context);
    print_reading(flags, spec, ", from GGUF blocks");
    return tensor;
  }

  StoredTensor read_nz() {
    const InputFlags& flags = job_.input;
    const Dims& shape = needed(flags.shape, "--shape", flags.file);
    const DType dtype = flags.format ? element_dtype(*flags.format)
                        : flags.dtype || flags.file.kind == FileKind::raw
                            ? needed(flags.dtype, "--dtype or --format", flags.file)
                            : inputs_.open_described(flags.file).dense().dtype;
    const DenseSpec packed{dtype, nz_shape(dtype, shape, c0_)};
    const SharedBytes fractals =
        inputs_.open_part(flags.file, packed, type_name(packed) + " NZ data");
    const Tensor elements(dtype, shape);
    from_nz({fractals.data(), dtype, packed.shape}, elements, job_.context);

    StoredTensor tensor = owned(name_from(flags.file), elements);
    if (flags.format || flags.scales) {
      tensor.spec = flags.block_spec(shape);
      inputs_.add_missing_parts(tensor, flags, "the input");
    } else {
      flags.check_agrees(tensor.spec, flags.file.text);
    }
    print_reading(flags, tensor.spec, ", from NZ " + to_string(packed.shape));
    return tensor;
  }

  Tensor packed_elements(const StoredTensor& tensor) const {
    if (to_ == Packing::gguf) {
      const BlockView view = tensor.blocks();
      Tensor blocks(DType::uint8, gguf_shape(view.format, view.shape()));
      to_gguf(view, blocks, job_.context);
      return blocks;
    }
    const TensorView elements =
        std::holds_alternative<BlockSpec>(tensor.spec) ? tensor.blocks().codes : tensor.dense();
    Tensor fractals(elements.dtype, nz_shape(elements.dtype, elements.shape, c0_));
    to_nz(elements, fractals, job_.context);
    return fractals;
  }

  /// The parts that the packing does not hold go to files of their own.
  void write_packed(const StoredTensor& tensor) const {
    const Tensor elements = packed_elements(tensor);
    StoredTensor packed = stored(tensor.name, elements);
    PartFiles files{packed.spec};
    const std::vector<DenseSpec> parts = part_specs(tensor.spec);
    for (size_t part = to_ == Packing::gguf ? kGlobalScale : kScales; part < parts.size(); ++part) {
      files[part] = parts[part];
      packed.parts.push_back(tensor.parts[part]);
    }
    Output output(job_.output, tensor.name, files, inputs_);
    write_tensor(packed, output.sink());
    output.commit();
  }

  RecodeJob job_;
  Inputs inputs_;
  std::optional<ScaleLayout> layout_;
  std::optional<ScaleOrder> order_;
  std::optional<Packing> from_;
  std::optional<Packing> to_;
  int64_t c0_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_convert() { return std::make_unique<Convert>(); }

}  // namespace nibblas::cli
