// Raw files: bytes with no header, whose size is the only thing that can be checked.
#pragma once

#include <string>

#include "nibblas/stored.h"

namespace nibblas::cli {

/// Refuses a file of the wrong size, with a hint if a similar shape has that size.
MappedFile map_raw(const std::string& path, const DenseSpec& spec, const std::string& what);

/// Refuses scales of the wrong size, with a hint if another layout has that size.
MappedFile map_raw_scales(const std::string& path, const BlockSpec& spec, const std::string& what);

}  // namespace nibblas::cli
