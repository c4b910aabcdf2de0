// Enumerations and their names. A table has one row per enumerator, in order, with a `name` and
// optionally an `alias`.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace nibblas {

struct Named {
  std::string_view name;
  std::string_view alias = {};
};

/// The index of the entry that `text` names, ignoring case and taking '-' for '_'.
size_t find_name(std::span<const Named> entries, std::string_view text, std::string_view what);

[[noreturn]] void fail_on_enumerator(size_t value);

template <class Row, size_t kSize, class Enum>
constexpr const Row& row_of(const Row (&table)[kSize], Enum value) {
  const auto index = static_cast<size_t>(value);
  if (index >= kSize) fail_on_enumerator(index);
  return table[index];
}

template <class Enum, class Row, size_t kSize>
Enum parse_name(const Row (&table)[kSize], std::string_view text, std::string_view what) {
  Named entries[kSize];
  for (size_t i = 0; i < kSize; ++i) {
    entries[i].name = table[i].name;
    if constexpr (requires { table[i].alias; }) entries[i].alias = table[i].alias;
  }
  return static_cast<Enum>(find_name(entries, text, what));
}

}  // namespace nibblas
