#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

#include "core/check.h"

namespace nibblas {

inline constexpr std::string_view kShardEnding = ".safetensors";
inline constexpr std::string_view kIndexEnding = ".safetensors.index.json";

/// Ordered by name. Hidden files, such as the "._" ones that macOS leaves, do not count.
inline std::vector<std::filesystem::path> files_ending_in(const std::filesystem::path& folder,
                                                          std::string_view ending) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(ending) && !name.starts_with('.')) files.push_back(entry.path());
  }
  if (error) fail<FileError>("cannot list {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

}  // namespace nibblas
