// Each fuzzer builds a well-formed input from its choices and then spoils parts of it, so it needs
// no corpus. An input may be refused with a nibblas::Error. Any other exception is a finding.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <filesystem>
#include <format>
#include <initializer_list>
#include <ranges>
#include <string>
#include <string_view>

#include "nibblas/block_tensor.h"
#include "nibblas/error.h"

namespace nibblas::fuzz {

template <class Items>
std::string joined(const Items& items, std::string_view separator) {
  return items | std::views::transform([](const auto& item) { return std::format("{}", item); }) |
         std::views::join_with(separator) | std::ranges::to<std::string>();
}

/// Once the fuzzer's bytes run out, each choice is the first, which is the well-formed one.
class Choices {
 public:
  Choices(const uint8_t* data, size_t size) : bytes_(data, size) {}

  int between(int least, int most) { return bytes_.ConsumeIntegralInRange(least, most); }
  bool flip() { return between(0, 1) == 1; }
  bool rarely() { return between(0, 31) == 31; }

  template <class T>
  T among(std::initializer_list<T> values) {
    return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
  }

  /// For an enumeration that counts from 0.
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(between(0, static_cast<int>(last)));
  }

  /// Near 0, near a power of two, or anything.
  int64_t wild_integer();
  int64_t usually(int64_t value) { return rarely() ? wild_integer() : value; }
  double usually_real(double value);
  std::string usually_text(std::string_view text);

  /// Small, and often near the edge of a block.
  int64_t extent();
  Dims shape(int least_rank, int most_rank);
  /// Rarely, an extent is wild or the rank is wrong.
  Dims usually_shape(Dims shape);
  /// It may well be one that cannot exist.
  BlockSpec block_spec(const Dims& shape);

  /// Now and then, a few parts of the text are replaced.
  std::string spoiled(std::string text);
  /// A short pattern, repeated.
  std::string filler(int64_t size);

 private:
  FuzzedDataProvider bytes_;
};

/// Larger tensors are described, but get no memory and are not computed with.
inline constexpr int64_t kMostElements = 1 << 16;

/// Ends the run with a finding unless the property holds.
void require(bool holds, std::string_view property);

/// Whether `attempt` got through without being refused.
template <class Attempt>
bool accepts(const Attempt& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error& error) {
    require(*error.what() != '\0', "a refusal gives its cause");
    return false;
  }
}

/// This process's own folder, emptied.
const std::filesystem::path& fresh_folder();
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace nibblas::fuzz
