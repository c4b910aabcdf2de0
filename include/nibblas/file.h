#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace nibblas {

/// Writes to a copy-on-write mapping stay in the process, and never reach the file.
enum class Mapping : uint8_t { read_only, copy_on_write };

/// A regular file, mapped. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path, Mapping mapping = Mapping::read_only);

  const uint8_t* data() const { return mapping_.get(); }
  int64_t size() const { return size_; }

 private:
  std::shared_ptr<const uint8_t> mapping_;
  int64_t size_ = 0;
};

/// Read-only bytes. Copies and parts share the mapping or the owner, if there is one.
class SharedBytes {
 public:
  SharedBytes(std::span<const uint8_t> bytes = {}, std::shared_ptr<const void> owner = {})
      : bytes_(bytes), owner_(std::move(owner)) {}
  SharedBytes(const MappedFile& file) : bytes_(file.data(), file.size()), file_(file) {}

  const uint8_t* data() const { return bytes_.data(); }
  int64_t size() const { return std::ssize(bytes_); }
  std::span<const uint8_t> span() const { return bytes_; }
  SharedBytes part(int64_t offset, int64_t size) const;

  /// If the bytes are mapped, takes their pages out of the process's resident memory. They stay
  /// readable, but writes to a copy-on-write mapping are lost, up to 2 MiB around them too.
  void evict() const;

 private:
  std::span<const uint8_t> bytes_;
  std::shared_ptr<const void> owner_;
  std::optional<MappedFile> file_;
};

/// A file that appears whole at commit(), or not at all, and so do any missing folders. A device or
/// a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(const void* data, int64_t bytes);
  /// Moves the place of the next write. A pipe takes only the place where it already is.
  void seek(int64_t offset);
  void commit();

 private:
  friend class OutputFiles;
  OutputFile() = default;

  void make_folders();
  /// All of commit() that a full disk can stop.
  void stage();
  void publish();
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::filesystem::path target_;   // path_ with links followed; empty for a device or a pipe
  std::filesystem::path staging_;  // the name that the data has until commit(), if it has one
  std::vector<std::filesystem::path> new_folders_;  // innermost first
  int descriptor_ = -1;
  int64_t position_ = 0;
};

/// Files that belong together: none appears unless all could be written.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;

  /// Throws ValueError if an earlier one is the same file.
  OutputFile& add(const std::filesystem::path& path);
  void add(const std::filesystem::path& path, std::string_view contents);
  void commit();

 private:
  std::list<OutputFile> files_;  // newest first, so that whichever made a folder leaves it last
  std::set<std::filesystem::path> places_;
};

/// Throws ValueError if `output` is one of the inputs, under any name.
void check_not_an_input(const std::filesystem::path& output,
                        std::span<const std::filesystem::path> inputs);

}  // namespace nibblas
