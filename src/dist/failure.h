#pragma once

#include <cstdint>
#include <string_view>

namespace nibblas::dist {

/// An error in a form that can go to another rank.
struct Failure {
  enum class Kind : uint8_t { none, value, type, other, communication, timeout };

  Kind kind = Kind::none;
  char message[439];

  /// The exception that is being handled, after `prefix`. A long message is cut short.
  static Failure current(std::string_view prefix);

  explicit operator bool() const { return kind != Kind::none; }
  [[noreturn]] void raise(std::string_view prefix = {}) const;
};

}  // namespace nibblas::dist
