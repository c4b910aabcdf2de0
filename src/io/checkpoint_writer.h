// The steps of write_checkpoint, which write_model shares.
#pragma once

#include <map>
#include <string>

#include "nibblas/checkpoint.h"

namespace nibblas {

using Fill = std::function<void(std::span<const TensorSink>)>;
/// The contents of files beside the shards, by name.
using SideFiles = std::map<std::string, std::string>;

/// The files to write, as a checkpoint without tensors. Its path is their folder, if they have one.
Checkpoint lay_out(const std::filesystem::path& path, const Checkpoint& like);

std::vector<NamedSpec> named_like(const Checkpoint& like, std::span<const TensorSpec> specs);

void check_no_input_is_replaced(const Checkpoint& out, const Checkpoint& like);

/// No file appears until all are written.
void write_laid_out(const Checkpoint& out, std::span<const NamedSpec> tensors,
                    const SideFiles& side_files, const Fill& fill);

}  // namespace nibblas
