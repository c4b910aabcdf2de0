#include "nibblas/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <random>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/integer.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int error) {
  fail<FileError>("cannot {} {}: {}", action, path.string(),
                  std::generic_category().message(error));
}

fs::path staging_name(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / std::format(".nibblas-{:08x}{:08x}", random(), random());
}

}  // namespace

MappedFile::MappedFile(const fs::path& path, Mapping mapping) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail_to("read", path, errno);
  if (S_ISDIR(status.st_mode)) fail_to("read", path, EISDIR);
  if (!S_ISREG(status.st_mode)) fail<FileError>("{} is not a regular file", path.string());
  size_ = status.st_size;
  if (size_ == 0) return;

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("read", path, errno);
  const int protection = PROT_READ | (mapping == Mapping::copy_on_write ? PROT_WRITE : 0);
  void* address = mmap(nullptr, size_, protection, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  if (address == MAP_FAILED) fail_to("map", path, error);
  mapping_ = {static_cast<uint8_t*>(address), [size = size_](void* p) { munmap(p, size); }};
}

SharedBytes SharedBytes::part(int64_t offset, int64_t size) const {
  if (offset < 0 || size < 0 || size > this->size() - offset) {
    fail("{} bytes at offset {} do not lie within {} bytes", size, offset, this->size());
  }
  SharedBytes result = *this;
  result.bytes_ = bytes_.subspan(offset, size);
  return result;
}

void SharedBytes::evict() const {
  if (!file_ || bytes_.empty()) return;
  // A fault maps neighbouring pages too, as far as a huge page reaches.
  constexpr int64_t kReach = int64_t{2} << 20;
  const int64_t offset = data() - file_->data();
  const int64_t begin = round_down(offset, kReach);
  const int64_t end = std::min(round_up(offset + size(), kReach), file_->size());
  madvise(const_cast<uint8_t*>(file_->data()) + begin, end - begin, MADV_DONTNEED);
}

// It delegates, so that the destructor also cleans up after a failure here.
OutputFile::OutputFile(const fs::path& path) : OutputFile() {
  path_ = path;
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_with_errno();
    return;
  }
  if (!path.has_filename()) fail<FileError>("'{}' does not name a file", path.string());
  if (exists && access(path.c_str(), W_OK) != 0) fail_with_errno();

  std::error_code error;
  target_ = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail_to("write", path, error.value());
  make_folders();

  // A nameless file leaves nothing behind if the process is killed. NFS has none.
  descriptor_ = open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    staging_ = staging_name(target_);
    descriptor_ = open(staging_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_with_errno();
  if (exists) fchmod(descriptor_, status.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!staging_.empty()) unlink(staging_.c_str());
  for (const fs::path& folder : new_folders_) rmdir(folder.c_str());
}

void OutputFile::make_folders() {
  std::error_code error;
  for (fs::path folder = target_.parent_path(); !fs::exists(folder, error) && !error;
       folder = folder.parent_path()) {
    new_folders_.push_back(folder);
  }
  fs::create_directories(target_.parent_path(), error);
  if (error) fail_to("write", path_, error.value());
}

void OutputFile::write(const void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) done += count;
  }
  position_ += bytes;
}

void OutputFile::seek(int64_t offset) {
  if (offset != position_ && lseek(descriptor_, offset, SEEK_SET) < 0) fail_with_errno();
  position_ = offset;
}

void OutputFile::commit() {
  stage();
  publish();
}

void OutputFile::stage() {
  if (!target_.empty() && staging_.empty()) {
    staging_ = staging_name(target_);
    const std::string self = std::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, staging_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_with_errno();
    }
  }
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
}

void OutputFile::publish() {
  if (!target_.empty() && std::rename(staging_.c_str(), target_.c_str()) != 0) fail_with_errno();
  staging_.clear();
  new_folders_.clear();
}

void OutputFile::fail_with_errno() const { fail_to("write", path_, errno); }

OutputFile& OutputFiles::add(const fs::path& path) {
  OutputFile& file = files_.emplace_front(path);
  const bool is_new = places_.insert(file.target_.empty() ? path : file.target_).second;
  if (!is_new && !fs::is_character_file(path)) {
    files_.pop_front();
    fail("two outputs would both be {}", path.string());
  }
  return file;
}

void OutputFiles::add(const fs::path& path, std::string_view contents) {
  add(path).write(contents.data(), std::ssize(contents));
}

void OutputFiles::commit() {
  for (OutputFile& file : files_) file.stage();
  std::for_each(files_.rbegin(), files_.rend(), std::mem_fn(&OutputFile::publish));
}

void check_not_an_input(const fs::path& output, std::span<const fs::path> inputs) {
  for (const fs::path& input : inputs) {
    std::error_code missing;
    if (fs::equivalent(output, input, missing)) {
      fail("the output {} would replace the input {}", output.string(), input.string());
    }
  }
}

}  // namespace nibblas
