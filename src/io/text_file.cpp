#include "io/text_file.h"

#include <unistd.h>

#include "core/check.h"
#include "nibblas/file.h"

namespace nibblas {

void write_text(const std::filesystem::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text.data(), std::ssize(text));
  file.commit();
}

std::string read_text(const std::filesystem::path& path) {
  const MappedFile file(path);
  return {file.data(), file.data() + file.size()};
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error)
    fail<FileError>("cannot write to the folder '{}': {}", folder.string(), error.message());
}

}  // namespace nibblas
