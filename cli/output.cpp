#include "output.h"

#include <algorithm>
#include <format>
#include <print>

#include "nibblas/npy.h"
#include "process.h"
#include "text.h"

namespace nibblas::cli {
namespace {

PartFiles files_for(const OutputFlags& flags, const TensorSpec& spec) {
  const bool stays_whole = flags.file.is_checkpoint() && !flags.splits_parts();
  if (stays_whole || !std::holds_alternative<BlockSpec>(spec)) return {spec};
  PartFiles files;
  std::ranges::copy(part_specs(spec), files.begin());
  return files;
}

void check_flag(const char* flag, bool is_given, const char* part, bool has_part) {
  if (is_given && !has_part)
    throw ValueError(std::format("{}: there is no {} to write", flag, part));
  if (has_part && !is_given) {
    throw ValueError(std::format("give {}: this output has no place for the {}", flag, part));
  }
}

}  // namespace

void OutputFlags::declare_dense(Flags& flags, const std::string& help, Need need) {
  flags.value("--output", "PATH[:NAME]", help, file, parse_location, need);
}

void OutputFlags::declare(Flags& flags, const std::string& help, Need need) {
  declare_dense(flags, help, need);
  flags.value("--output-scale", "PATH", "Write the scales here, and only the codes to --output",
              scales, parse_location);
  flags.value("--output-global-scale", "PATH", "Likewise, nvfp4's float32 global scale",
              global_scale, parse_location);
}

Output::Output(const OutputFlags& flags, const NamedSpec& tensor, const Inputs& inputs)
    : Output(flags, tensor.name, files_for(flags, tensor.spec), inputs) {
  if (flags.splits_parts())
    written_ += std::format("together they are {}\n", to_string(tensor.spec));
}

Output::Output(const OutputFlags& flags, const std::string& name, const PartFiles& parts,
               const Inputs& inputs) {
  check_flag("--output-scale", flags.scales.has_value(), "scale array", parts[kScales].has_value());
  check_flag("--output-global-scale", flags.global_scale.has_value(), "global scale",
             parts[kGlobalScale].has_value());
  const std::optional<Location> locations[] = {flags.file, flags.scales, flags.global_scale};
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!parts[part]) continue;
    start(*locations[part], {locations[part]->tensor.value_or(name), *parts[part]}, inputs);
  }
}

void Output::start(const Location& location, const NamedSpec& tensor, const Inputs& inputs) {
  if (location.kind == FileKind::sharded) {
    throw ValueError(
        std::format("one tensor needs a file, not the folder or index {}", location.text));
  }
  check_not_an_input(location.path, inputs.files());
  OutputFile& file = files_.add(location.path);
  keep_reports_out_of(location.path);

  const auto* dense = std::get_if<DenseSpec>(&tensor.spec);
  if (location.kind == FileKind::safetensors) {
    const TensorSink parts = start_safetensors(file, {&tensor, 1}).front();
    sink_.insert(sink_.end(), parts.begin(), parts.end());
  } else if (location.kind == FileKind::raw) {
    sink_.push_back(sink_into(file, 0, stored_bytes(tensor.spec)));
  } else if (dense != nullptr) {
    sink_.push_back(start_npy(file, *dense));
  } else {
    throw TypeError(std::format("a .npy file cannot hold {}", type_name(tensor.spec)));
  }
  written_ += std::format("wrote {} as {}\n", location.text, printable(to_string(tensor.spec)));
}

void Output::commit() {
  files_.commit();
  std::print("{}", written_);
}

void write_output(const OutputFlags& flags, const StoredTensor& tensor, const Inputs& inputs) {
  Output output(flags, {tensor.name, tensor.spec}, inputs);
  write_tensor(tensor, output.sink());
  output.commit();
}

}  // namespace nibblas::cli
