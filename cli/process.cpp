#include "process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "command.h"

namespace nibblas::cli {

void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

void report_unreadable_mappings() {
  std::signal(SIGBUS, [](int) {
    constexpr std::string_view kMessage = "nibblas: an input has shrunk, or cannot be read\n";
    [[maybe_unused]] const ssize_t count = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kBadInput);
  });
}

void keep_reports_out_of(const std::filesystem::path& output) {
  struct stat file{};
  struct stat stream{};
  if (stat(output.c_str(), &file) != 0 || fstat(STDOUT_FILENO, &stream) != 0) return;
  if (file.st_dev == stream.st_dev && file.st_ino == stream.st_ino && !S_ISCHR(file.st_mode)) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
}

}  // namespace nibblas::cli
