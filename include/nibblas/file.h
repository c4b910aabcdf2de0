#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

namespace nibblas {

/// A regular file, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  const uint8_t* data() const { return mapping_.get(); }
  int64_t size() const { return size_; }

 private:
  std::shared_ptr<const uint8_t> mapping_;
  int64_t size_ = 0;
};

/// A file that appears whole at commit(), or not at all. Missing folders are made. A device or a
/// pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(const void* data, int64_t bytes);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::filesystem::path target_;   // path_ with links followed; empty for a device or a pipe
  std::filesystem::path staging_;  // the name that the data has until commit(), if it has one
  int descriptor_ = -1;
};

}  // namespace nibblas
