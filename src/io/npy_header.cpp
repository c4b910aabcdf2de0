#include "io/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "core/integer.h"
#include "io/parsing.h"

namespace nibblas {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kLengthOffset = 8;
constexpr uint32_t kMaxHeaderBytes = 65535;

class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail_to_find(std::format("'{}'", token));
  }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) fail_to_find("its end");
  }

  /// Reads items up to `closer`. A comma follows each, and may follow the last.
  template <class ReadItem>
  void sequence(std::string_view opener, std::string_view closer, const ReadItem& read_item) {
    expect(opener);
    while (!take(closer)) {
      read_item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) fail_to_find("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) fail_to_find("True or False");
    return false;
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail_to_find("a 64-bit integer");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 marked its long integers.
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void fail_to_find(std::string_view wanted) const {
    fail("its header should have {} at {:?}", wanted, rest_.substr(0, 16));
  }

  std::string_view rest_;
};

NpyHeader parse_dict(std::string_view text) {
  NpyHeader header;
  LiteralReader reader(text);
  std::set<std::string_view> keys;
  reader.sequence("{", "}", [&] {
    const std::string_view key = reader.string();
    if (!keys.insert(key).second) fail("its header has {:?} twice", key);
    reader.expect(":");
    if (key == "descr") {
      if (reader.take("[")) fail("it holds records, not numbers");
      header.descr = reader.string();
    } else if (key == "fortran_order") {
      header.fortran_order = reader.boolean();
    } else if (key == "shape") {
      reader.sequence("(", ")", [&] { header.shape.push_back(reader.integer()); });
    } else {
      fail("its header has the unknown key {:?}", key);
    }
  });
  reader.expect_end();
  if (keys.size() != 3) fail("its header lacks one of descr, fortran_order and shape");
  return header;
}

}  // namespace

NpyHeader parse_npy_header(const SharedBytes& file) {
  const SharedBytes start = promised_part(file, 0, kLengthOffset, "the magic string");
  if (!as_text(start).starts_with(kMagic)) fail("it does not start with NumPy's magic string");
  const int major = start.data()[kMagic.size()];
  const int minor = start.data()[kMagic.size() + 1];
  if (major < 1 || major > 3 || minor != 0) {
    fail("it is of version {}.{}, not 1.0, 2.0 or 3.0", major, minor);
  }

  const SharedBytes field = promised_part(file, kLengthOffset, major == 1 ? 2 : 4, "the length");
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  if (length > kMaxHeaderBytes) {
    fail("its header would take {} bytes, and the limit is {}", length, kMaxHeaderBytes);
  }
  const int64_t offset = kLengthOffset + field.size();
  NpyHeader header = parse_dict(as_text(promised_part(file, offset, length, "the header")));
  header.data_offset = offset + length;
  return header;
}

std::string npy_header_for(std::string_view descr, const Dims& shape) {
  std::string extents;
  for (const int64_t extent : shape) extents += std::format("{}, ", extent);
  const std::string dict =
      std::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", descr, extents);
  constexpr int64_t kStart = kLengthOffset + 2;
  const int64_t length = round_up(kStart + std::ssize(dict) + 1, 64) - kStart;
  return std::format("{}\x01{}{}{}{:<{}}\n", kMagic, '\0', static_cast<char>(length & 0xFF),
                     static_cast<char>(length >> 8), dict, length - 1);
}

}  // namespace nibblas
