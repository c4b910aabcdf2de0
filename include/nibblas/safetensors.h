// safetensors files, with block tensors in nibblas's stored form (docs/files.md).
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "nibblas/stored.h"

namespace nibblas {

/// A file's own `__metadata__`. Keys that start with "nibblas." belong to the stored form: readers
/// never see them, and writers may not give them.
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  std::vector<StoredTensor> tensors;  ///< Ordered by name.
  Metadata metadata;
};

/// The tensors share `file`. Throws FileError.
Safetensors parse_safetensors(const SharedBytes& file);

struct NamedSpec {
  std::string name;
  TensorSpec spec;
};

/// Writes the header, and returns a sink for each tensor. Fill them, then commit the file.
std::vector<TensorSink> start_safetensors(OutputFile& file, std::span<const NamedSpec> tensors,
                                          const Metadata& metadata = {});

void save_safetensors(const std::filesystem::path& path, std::span<const StoredTensor> tensors,
                      const Metadata& metadata = {});

}  // namespace nibblas
