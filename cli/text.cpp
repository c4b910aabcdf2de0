#include "text.h"

#include <algorithm>
#include <format>

namespace nibblas::cli {

std::string printable(std::string_view text) {
  constexpr size_t kKeptAtEachEnd = 500;
  if (text.size() > 3 * kKeptAtEachEnd) {
    return printable(text.substr(0, kKeptAtEachEnd)) + " ... " +
           printable(text.substr(text.size() - kKeptAtEachEnd));
  }
  // {:?} would escape quotes and backslashes too, which are harmless.
  std::string result;
  while (true) {
    const size_t end = text.find_first_of("\"\\");
    const std::string quoted = std::format("{:?}", text.substr(0, end));
    result.append(quoted, 1, quoted.size() - 2);
    if (end == std::string_view::npos) return result;
    result += text[end];
    text.remove_prefix(end + 1);
  }
}

std::string describe_size(int64_t bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  constexpr std::string_view kPrefixes = "kMGTPE";
  size_t prefix = 0;
  for (; bytes >= 999'950; bytes /= 1000) ++prefix;
  return std::format("{:.1f} {}B", static_cast<double>(bytes) / 1000, kPrefixes[prefix]);
}

std::string counted(size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

size_t name_width(std::span<const StoredTensor> tensors) {
  constexpr size_t kWidest = 72;
  size_t width = 1;
  for (const StoredTensor& tensor : tensors) width = std::max(width, tensor.name.size());
  return std::min(width, kWidest);
}

}  // namespace nibblas::cli
