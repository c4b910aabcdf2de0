#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nibblas::cli {

/// Told by the name: .npy, .safetensors, a .json index or a folder, and raw for any other.
enum class FileKind { raw, npy, safetensors, sharded };

/// PATH, or PATH:NAME for one tensor of a checkpoint.
struct Location {
  std::string text;
  std::filesystem::path path;
  FileKind kind = FileKind::raw;
  std::optional<std::string> tensor;

  bool is_checkpoint() const { return kind == FileKind::safetensors || kind == FileKind::sharded; }
  bool is_whole_checkpoint() const { return is_checkpoint() && !tensor; }
};

Location parse_location(std::string_view text);

}  // namespace nibblas::cli
