// The JSON that files hold. nlohmann-json does the parsing, in json.cpp alone, because it takes
// many seconds to compile.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/dims.h"

namespace nibblas {

inline constexpr int64_t kMaxJsonBytes = 100'000'000;  // the safetensors package's limit
inline constexpr int kMaxJsonDepth = 8;
inline constexpr int kMaxJsonArray = 1024;
inline constexpr int kMaxJsonValues = 4'000'000;

/// Each accessor throws ValueError, naming the key, for a value of another kind.
struct Json {
  enum class Kind : uint8_t { literal, string, array, object };

  Kind kind = Kind::literal;
  std::string key;   ///< Its name in the object that holds it.
  std::string text;  ///< A string's contents, or a literal as it is written.
  std::vector<Json> items;

  const std::vector<Json>& members() const;
  const Json* find(std::string_view name) const;
  const Json& at(std::string_view name) const;
  const std::string& string() const;
  /// From 0 up.
  int64_t whole_number() const;
  Dims dims() const;
};

/// Refuses repeated keys, and stops as soon as a limit is passed.
Json parse_json(std::string_view text, int longest_array = kMaxJsonArray);

std::string to_json(const Json& value);
std::string json_string(std::string_view text);
/// The values are JSON already. `indent` goes before each member.
std::string json_object(const std::map<std::string, std::string>& members,
                        std::string_view indent = "");

}  // namespace nibblas
