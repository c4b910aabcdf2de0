// What the ranks tell each other before each call, and the verdict that each draws from it alone.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "dist/failure.h"
#include "nibblas/dist/window.h"

namespace nibblas::dist {

/// One rank's terms. What every call reads comes first, to touch few cache lines.
struct Offer {
  char name[32];
  int64_t window_bytes;
  int64_t count;
  int64_t values[kMaxTerms];
  Failure failure;

  /// What a message must carry. Most of the room is for an error's text.
  int64_t used_bytes() const { return failure ? sizeof(Offer) : offsetof(Offer, failure.message); }
};

/// How to judge a term. Only its value travels.
struct Rule {
  enum class Kind : uint8_t { free, same, split };

  Kind kind = Kind::free;
  std::string_view what = {};
  std::string_view (*label)(int64_t) = nullptr;
  int64_t step = 1;
};

/// Throws if a rank failed or the offers do not fit together, and the same on every rank.
void judge(std::span<const Offer* const> offers, std::span<const Rule> rules);

}  // namespace nibblas::dist
