#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nibblas/stored.h"

namespace nibblas::cli {

/// Text from a file, with everything that could drive a terminal escaped, and cut if it is long.
std::string printable(std::string_view text);

/// For example "12.3 MB".
std::string describe_size(int64_t bytes);

/// For example "1 tensor" or "3 tensors".
std::string counted(size_t count, std::string_view noun);

/// The width of a column of these tensors' names.
size_t name_width(std::span<const StoredTensor> tensors);

}  // namespace nibblas::cli
