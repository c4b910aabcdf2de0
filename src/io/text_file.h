#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace nibblas {

/// The file appears whole or not at all.
void write_text(const std::filesystem::path& path, std::string_view text);

std::string read_text(const std::filesystem::path& path);

/// Throws FileError unless the folder then exists and can be written to.
void make_folder(const std::filesystem::path& folder);

}  // namespace nibblas
