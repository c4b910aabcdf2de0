
#include <format>
#include <print>
#include <set>

#include "commands.h"
#include "inputs.h"
#include "nibblas/error.h"
#include "nibblas/model.h"
#include "nibblas/recode.h"
#include "text.h"

namespace nibblas::cli {
namespace {

std::string describe(const ValueSummary& values) {
  const std::string finite = values.lowest > values.highest
                                 ? "no finite values"
                                 : std::format("values from {:.6g} to {:.6g}, rms {:.6g}",
                                               values.lowest, values.highest, values.rms);
  return values.non_finite == 0 ? finite
                                : std::format("{}; {} not finite", finite, values.non_finite);
}

class Inspect : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Check a file or a checkpoint, and list what it holds",
                   "nibblas inspect model-mxfp4.safetensors --values");
    input_.declare(flags);
    flags.toggle("--values", "Read all of a checkpoint, and show each tensor's range", values_);
    flags.context(context_);
  }

  int run() override {
    Inputs inputs;
    if (input_.file.is_whole_checkpoint() && !input_.scales) {
      print_checkpoint(inputs.open_whole(input_.file));
    } else {
      values_ = true;
      print_tensors({{inputs.open(input_)}});
    }
    return 0;
  }

 private:
  void print_checkpoint(const Checkpoint& checkpoint) const {
    for (const StoredTensor& tensor : checkpoint.tensors) {
      input_.check_agrees(tensor.spec, tensor.name);
    }
    std::set<std::pair<std::string, std::string>> notes;
    for (const Shard& shard : checkpoint.shards) {
      notes.insert(shard.metadata.begin(), shard.metadata.end());
    }
    for (const auto& [key, value] : notes) {
      std::println("metadata {}: {}", printable(key), printable(value));
    }
    print_tensors(checkpoint.tensors);
    print_joined(checkpoint);
  }

  /// A shard may well lack parts that the next one holds, so that is no error here.
  void print_joined(const Checkpoint& checkpoint) const {
    std::vector<StoredTensor> joined;
    try {
      joined = join_parts(checkpoint).tensors;
    } catch (const FileError& error) {
      std::println("note: {}", printable(error.what()));
    }
    std::set<std::string_view> described;
    for (const StoredTensor& tensor : checkpoint.tensors) {
      if (std::holds_alternative<BlockSpec>(tensor.spec)) described.insert(tensor.name);
    }
    std::erase_if(joined, [&](const StoredTensor& tensor) {
      return !std::holds_alternative<BlockSpec>(tensor.spec) || described.contains(tensor.name);
    });
    if (joined.empty()) return;
    std::println("by their names, these make {}:", counted(joined.size(), "block tensor"));
    print_tensors(joined);
  }

  void print_tensors(std::span<const StoredTensor> tensors) const {
    const size_t width = name_width(tensors);
    for (const StoredTensor& tensor : tensors) {
      const bool shows_values = values_ && has_float_values(tensor.spec);
      std::println("{:<{}}  {:>9}  {}{}", printable(tensor.name), width,
                   describe_size(stored_bytes(tensor.spec)), printable(to_string(tensor.spec)),
                   shows_values ? "; " + describe(summarize(tensor, context_)) : "");
    }
  }

  InputFlags input_;
  bool values_ = false;
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_inspect() { return std::make_unique<Inspect>(); }

}  // namespace nibblas::cli
