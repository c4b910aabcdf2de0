// The safetensors container: an 8-byte length, that much JSON, and then every entry's bytes with
// no gap. It knows nothing of block tensors.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nibblas/safetensors.h"

namespace nibblas {

struct Container {
  std::map<std::string, StoredTensor> entries;  ///< Dense or opaque.
  Metadata metadata;
};

Container parse_container(const SharedBytes& file);

/// Whether safetensors has a dtype that lays the tensor out as nibblas does.
bool has_native_dtype(const DenseSpec& spec);

/// Writes the header for entries that are opaque or have a native dtype, and returns their sinks.
std::vector<PartSink> start_container(OutputFile& file, const std::vector<NamedSpec>& entries,
                                      const Metadata& metadata);

}  // namespace nibblas
