#include "core/names.h"

#include <algorithm>
#include <string>

#include "core/check.h"

namespace nibblas {
namespace {

char canonical(char c) {
  if (c == '-') return '_';
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

bool same_name(std::string_view a, std::string_view b) {
  return !a.empty() && std::ranges::equal(a, b, {}, canonical, canonical);
}

}  // namespace

size_t find_name(std::span<const Named> entries, std::string_view text, std::string_view what) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (same_name(entries[i].name, text) || same_name(entries[i].alias, text)) return i;
  }
  std::string choices;
  for (const Named& entry : entries) choices.append(choices.empty() ? "" : ", ").append(entry.name);
  fail("unknown {} '{}': choose from {}", what, text, choices);
}

void fail_on_enumerator(size_t value) { fail("{} is not a value of its enumeration", value); }

}  // namespace nibblas
