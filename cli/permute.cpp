#include "nibblas/permute.h"

#include <print>

#include "commands.h"
#include "nibblas/ascend.h"
#include "output.h"

namespace nibblas::cli {
namespace {

class Permute : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Reorder a tensor's axes, 4-bit and block-scaled ones included",
        "nibblas permute x.npy --axes 2,0,1 --output y.npy\n"
        "  nibblas permute --dtype e2m1 --shape 4096x4096 --axes 1,0 --explain --chip ascend960pr");
    input_.declare(flags, Need::optional);
    output_.declare(flags, "A raw, .npy or safetensors file", Need::optional);
    flags.value("--axes,--perm", "A,B,...", "Axis i of the output is this axis of the input", axes_,
                parse_axes, Need::required);
    flags.toggle("--explain", "Print the plan. It needs no file: --dtype and --shape will do",
                 explain_);
    flags.value("--chip", "NAME", "With --explain: also predict what this Ascend chip would do",
                chip_, ascend::find_chip);
    flags.context(context_);
  }

  int run() override {
    const bool has_input = !input_.file.text.empty();
    const bool has_output = !output_.file.text.empty();
    if (chip_ && !explain_) throw ValueError("--chip goes with --explain");
    if (!has_output && !explain_) throw ValueError("give --output or --explain");
    if (!has_input) {
      if (has_output || !input_.dtype || !input_.shape)
        throw ValueError("give an input, or --explain with --dtype and --shape");
      explain(*input_.dtype, *input_.shape);
      return 0;
    }

    const StoredTensor x = inputs_.open(input_);
    const bool is_blocked = std::holds_alternative<BlockSpec>(x.spec);
    const TensorView elements = is_blocked ? x.blocks().codes : x.dense();
    if (explain_) explain(elements.dtype, elements.shape);
    if (!has_output) return 0;
    if (is_blocked) {
      write(x, x.blocks(), BlockTensor(permuted_spec(x.blocks(), axes_)));
    } else {
      write(x, elements, Tensor(elements.dtype, permuted_shape(elements.shape, axes_)));
    }
    return 0;
  }

 private:
  void explain(DType dtype, const Dims& shape) const {
    std::println("{}", PermutePlan(dtype, shape, axes_).explain());
    if (chip_) std::println("{}", to_string(ascend::predict_permute(*chip_, dtype, shape, axes_)));
  }

  template <class View, class Result>
  void write(const StoredTensor& x, const View& view, const Result& result) const {
    permute(view, axes_, result, context_);
    write_output(output_, stored(x.name, result), inputs_);
  }

  InputFlags input_;
  OutputFlags output_;
  Inputs inputs_;
  Dims axes_;
  bool explain_ = false;
  std::optional<ascend::Chip> chip_;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_permute() { return std::make_unique<Permute>(); }

}  // namespace nibblas::cli
