// How other producers name and shape the parts of a block tensor: one table, for reading and
// writing.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nibblas/model.h"

namespace nibblas {

/// All of them block along the last axis, and keep plain scales and codes in pairs.
struct Naming {
  std::optional<Convention> written_as;
  std::string_view producer;
  Format format;
  std::string_view ending;       ///< Of the tensor's own name.
  std::string_view suffixes[3];  ///< What each Part adds to that name.

  /// Codes are [..., K / 32, 16], not [..., K / 2].
  bool splits_blocks() const { return producer == "gpt-oss"; }
  /// Values are divided by the global scale.
  bool divides() const { return written_as == Convention::compressed_tensors; }
  std::string entry(std::string_view tensor, Part part) const {
    return std::string(tensor).append(suffixes[part]);
  }
};

inline constexpr auto kGptOss = Convention::gpt_oss;
inline constexpr auto kCompressed = Convention::compressed_tensors;

// A tensor takes the first row that suits it.
inline constexpr Naming kNamings[] = {
    {kGptOss, "gpt-oss", Format::mxfp4, "_weight", {".blocks", ".scales"}},
    {kGptOss, "gpt-oss", Format::mxfp4, "_proj", {"_blocks", "_scales"}},
    {kGptOss, "gpt-oss", Format::mxfp4, "", {"_blocks", "_scales"}},
    {{}, "gpt-oss", Format::mxfp4, "", {".blocks", ".scales"}},
    {kCompressed, "compressed-tensors", Format::mxfp4, "weight", {"_packed", "_scale"}},
    {kCompressed,
     "compressed-tensors",
     Format::nvfp4,
     "weight",
     {"_packed", "_scale", "_global_scale"}},
    {{}, "ModelOpt", Format::nvfp4, "weight", {"", "_scale", "_scale_2"}},
};

/// Of float32 global scales. Throws ValueError, naming the tensor, if one is not finite.
SharedBytes reciprocals(std::span<const uint8_t> floats, std::string_view entry);

}  // namespace nibblas
