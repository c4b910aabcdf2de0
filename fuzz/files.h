// What the fuzzers of tensor files do with a tensor that a parser has accepted.
#pragma once

#include <string_view>

#include "nibblas/stored.h"
#include "support.h"

namespace nibblas::fuzz {

/// A copy with nothing around it, so that the sanitizer sees a read past either end.
SharedBytes exact_copy(std::string_view bytes);

void require_same(const StoredTensor& a, const StoredTensor& b);

/// Inspects and recodes it, as the command line would.
void use(const StoredTensor& tensor, Choices& choices);

}  // namespace nibblas::fuzz
