#include "support.h"

#include <unistd.h>

#include <cstdlib>
#include <format>
#include <fstream>
#include <limits>
#include <print>

// A size that nobody has memory for must end as it does without the sanitizer: in std::bad_alloc.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

namespace nibblas::fuzz {

int64_t Choices::wild_integer() {
  switch (between(0, 3)) {
    case 0: return between(-3, 70);
    case 1: return static_cast<int64_t>((uint64_t{1} << between(0, 63)) + between(-2, 2));
    case 2: return static_cast<int64_t>(between(-2, 2) - (uint64_t{1} << between(0, 63)));
    default: return bytes_.ConsumeIntegral<int64_t>();
  }
}

double Choices::usually_real(double value) {
  using Limits = std::numeric_limits<double>;
  if (!rarely()) return value;
  return among({-0.0, -1.0, 7.5, 1e-45, 1e39, Limits::infinity(), Limits::quiet_NaN()});
}

std::string Choices::usually_text(std::string_view text) {
  return rarely() ? bytes_.ConsumeRandomLengthString(64) : std::string(text);
}

int64_t Choices::extent() {
  return flip() ? between(0, 9) : among({32, 64, 16, 8, 128}) + among({0, 2, 1, -1, -2});
}

Dims Choices::shape(int least_rank, int most_rank) {
  Dims result = Dims::filled(between(least_rank, most_rank), 0);
  for (int axis = 0; axis < result.size(); ++axis) {
    result[axis] = axis < result.size() - 2 ? among({2, 1, 3, 0}) : extent();
  }
  return result;
}

Dims Choices::usually_shape(Dims shape) {
  while (rarely()) {
    if (shape.empty() || rarely()) shape = Dims::filled(between(1, kMaxRank), between(1, 2));
    shape[between(0, shape.size() - 1)] = wild_integer();
  }
  return shape;
}

BlockSpec Choices::block_spec(const Dims& shape) {
  BlockSpec spec{up_to(Format::hif4), shape, -1 - between(0, 2), up_to(ScaleLayout::ascend_nz),
                 up_to(ScaleOrder::k_outer)};
  if (spec.format == Format::nvfp4) spec.global_scope = up_to(GlobalScope::row);
  return spec;
}

std::string Choices::spoiled(std::string text) {
  while (between(0, 7) == 7) {
    const int start = between(0, static_cast<int>(text.size()));
    const size_t length = rarely() ? std::string::npos : between(0, 8);
    text.replace(start, length, bytes_.ConsumeRandomLengthString(256));
  }
  return text;
}

std::string Choices::filler(int64_t size) {
  std::string pattern(between(1, 7), '\0');
  for (char& byte : pattern) byte = bytes_.ConsumeIntegral<char>();
  while (std::ssize(pattern) < size) pattern += pattern;
  return pattern.substr(0, size);
}

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::println(stderr, "This does not hold: {}", property);
  std::abort();
}

const std::filesystem::path& fresh_folder() {
  namespace fs = std::filesystem;
  static const struct Folder {
    fs::path path = fs::temp_directory_path() / std::format("nibblas-fuzz-{}", getpid());
    ~Folder() { fs::remove_all(path); }
  } folder;
  fs::remove_all(folder.path);
  fs::create_directory(folder.path);
  return folder.path;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace nibblas::fuzz
