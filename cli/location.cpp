#include "location.h"

namespace nibblas::cli {
namespace {

FileKind kind_of(const std::filesystem::path& path) {
  std::error_code missing;
  if (path.native().ends_with('/') || path.extension() == ".json" || is_directory(path, missing)) {
    return FileKind::sharded;
  }
  if (path.extension() == ".safetensors") return FileKind::safetensors;
  return path.extension() == ".npy" ? FileKind::npy : FileKind::raw;
}

}  // namespace

Location parse_location(std::string_view text) {
  const std::string whole(text);
  for (size_t colon = whole.find(':'); colon != std::string::npos;
       colon = whole.find(':', colon + 1)) {
    const std::string path = whole.substr(0, colon);
    Location named{whole, path, kind_of(path), whole.substr(colon + 1)};
    if (named.is_checkpoint()) return named;
  }
  return {whole, whole, kind_of(whole), {}};
}

}  // namespace nibblas::cli
