#pragma once

#include <string_view>

#include "core/check.h"
#include "nibblas/file.h"

namespace nibblas {

/// Runs `read`. Whatever it finds wrong is the file's fault, and is said to be in `place`.
template <class Read>
auto reading(std::string_view place, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail<FileError>("{}: {}", place, error.what());
  }
}

/// The `size` bytes from `offset` on, which the file's own description says are there.
inline SharedBytes promised_part(const SharedBytes& file, int64_t offset, int64_t size,
                                 std::string_view what) {
  if (size > file.size() - offset) {
    fail("it is truncated: {} takes {} bytes, and only {} are left", what, size,
         file.size() - offset);
  }
  return file.part(offset, size);
}

/// As promised_part, and nothing may follow.
inline SharedBytes promised_rest(const SharedBytes& file, int64_t offset, int64_t size) {
  if (size < file.size() - offset) {
    fail("it has {} bytes after the end of its data", file.size() - offset - size);
  }
  return promised_part(file, offset, size, "the data");
}

inline std::string_view as_text(const SharedBytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.span().size()};
}

}  // namespace nibblas
