// How a tensor that safetensors has no dtype for is kept in it: as ordinary entries, and a
// description in the metadata. Users' files depend on all of this (docs/files.md).
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/safetensors.h"

namespace nibblas {

/// Raise it for any change that an earlier release would misread, and keep reading the earlier
/// ones.
inline constexpr int kFormVersion = 1;

inline constexpr std::string_view kReservedPrefix = "nibblas.";
inline constexpr const char* kVersionKey = "nibblas.version";
inline constexpr std::string_view kDescriptionPrefix = "nibblas.tensor.";

/// The same bytes as uint8, with the last axis counted in bytes.
DenseSpec as_bytes(const DenseSpec& spec);

bool is_dense_of(const TensorSpec& spec, std::initializer_list<DType> dtypes);

bool needs_description(const TensorSpec& spec);
std::string description_of(const TensorSpec& spec);
TensorSpec parse_description(std::string_view text);

/// The entries that hold a tensor, one for each part.
std::vector<NamedSpec> entries_for(const std::string& name, const TensorSpec& spec);

/// No name may be used twice, whether by a tensor or by a part.
void check_names_differ(std::span<const NamedSpec> tensors);

}  // namespace nibblas
