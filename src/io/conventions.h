// Turns a tensor into the entries of a convention.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nibblas/model.h"

namespace nibblas {

/// Why the convention has no place for the tensor, or empty if it has one.
std::string obstacle(Convention convention, std::string_view name, const BlockSpec& spec);

/// What is handed to the safetensors writer for a tensor: itself, or a dense entry for each part.
std::vector<NamedSpec> entries_in(Convention convention, const NamedSpec& tensor);

/// The tensor's sink, from those of its entries.
TensorSink sink_in(Convention convention, const NamedSpec& tensor,
                   std::span<const TensorSink> entries);

/// Whether it is a stack of experts under the name that transformers gives gpt-oss's.
bool names_fused_experts(std::string_view name);

}  // namespace nibblas
