#include "io/json.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/check.h"

namespace nibblas {
namespace {

using Kind = Json::Kind;

void check_keys_differ(const Json& object) {
  std::vector<std::string_view> keys;
  keys.reserve(object.items.size());
  for (const Json& member : object.items) keys.push_back(member.key);
  std::ranges::sort(keys);
  const auto repeated = std::ranges::adjacent_find(keys);
  if (repeated != keys.end()) fail("the key '{}' appears twice", *repeated);
}

/// nlohmann's own tree has no limits, and keeps the last of repeated keys.
class TreeBuilder : public nlohmann::json::json_sax_t {
 public:
  TreeBuilder(std::string_view text, int longest_array)
      : text_(text), longest_array_(longest_array) {}

  Json take() { return std::move(open_.front().items.front()); }

  bool null() override { return add(Kind::literal, "null"); }
  bool boolean(bool value) override { return add(Kind::literal, value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return add(Kind::literal, std::to_string(value)); }
  bool number_unsigned(uint64_t value) override {
    return add(Kind::literal, std::to_string(value));
  }
  bool number_float(double /*value*/, const std::string& text) override {
    return add(Kind::literal, text);
  }
  bool string(std::string& text) override { return add(Kind::string, std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    key_ = std::move(text);
    return true;
  }
  bool start_array(size_t /*size*/) override { return open(Kind::array); }
  bool start_object(size_t /*size*/) override { return open(Kind::object); }
  bool end_array() override { return close(); }
  bool end_object() override {
    check_keys_differ(open_.back());
    return close();
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    if (position > text_.size()) fail("the JSON ends too soon, after {} bytes", text_.size());
    constexpr size_t kAround = 16;
    fail("the JSON is not valid at its byte {}, within {:?}", position,
         text_.substr(position - std::min(position, kAround), 2 * kAround));
  }

 private:
  bool add(Kind kind, std::string text) {
    return append({kind, std::exchange(key_, {}), std::move(text), {}});
  }

  bool open(Kind kind) {
    if (open_.size() > kMaxJsonDepth) fail("the JSON nests deeper than {} levels", kMaxJsonDepth);
    open_.push_back({kind, std::exchange(key_, {}), {}, {}});
    return true;
  }

  bool close() {
    Json closed = std::move(open_.back());
    open_.pop_back();
    return append(std::move(closed));
  }

  bool append(Json value) {
    Json& parent = open_.back();
    if (++values_ > kMaxJsonValues) fail("the JSON holds more than {} values", kMaxJsonValues);
    if (parent.kind == Kind::array && std::ssize(parent.items) == longest_array_) {
      fail("the JSON array '{}' holds more than {} values", parent.key, longest_array_);
    }
    parent.items.push_back(std::move(value));
    return true;
  }

  std::string_view text_;
  int longest_array_;
  std::vector<Json> open_ = std::vector<Json>(1);  // The first only holds the result.
  std::string key_;
  int values_ = 0;
};

[[noreturn]] void fail_to_be(std::string_view key, std::string_view wanted) {
  fail("{} must be {}", key.empty() ? "the JSON" : std::format("'{}'", key), wanted);
}

bool read_whole_number(const Json& value, int64_t& number) {
  const char* end = value.text.data() + value.text.size();
  const auto read = std::from_chars(value.text.data(), end, number);
  return value.kind == Kind::literal && read.ec == std::errc() && read.ptr == end && number >= 0;
}

}  // namespace

const std::vector<Json>& Json::members() const {
  if (kind != Kind::object) fail_to_be(key, "an object");
  return items;
}

const Json* Json::find(std::string_view name) const {
  const auto member = std::ranges::find(members(), name, &Json::key);
  return member == items.end() ? nullptr : &*member;
}

const Json& Json::at(std::string_view name) const {
  const Json* member = find(name);
  if (member == nullptr) fail("'{}' is missing", name);
  return *member;
}

const std::string& Json::string() const {
  if (kind != Kind::string) fail_to_be(key, "a string");
  return text;
}

int64_t Json::whole_number() const {
  int64_t number = 0;
  if (!read_whole_number(*this, number)) fail_to_be(key, "a whole number from 0 to 2^63 - 1");
  return number;
}

Dims Json::dims() const {
  if (kind != Kind::array) fail_to_be(key, "an array");
  Dims result;
  for (const Json& item : items) {
    result.push_back(0);
    if (!read_whole_number(item, result.back()))
      fail_to_be(key, "whole numbers from 0 to 2^63 - 1");
  }
  return result;
}

Json parse_json(std::string_view text, int longest_array) {
  if (std::ssize(text) > kMaxJsonBytes) {
    fail("the JSON has {} bytes, and the limit is {}", text.size(), kMaxJsonBytes);
  }
  TreeBuilder builder(text, longest_array);
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

std::string to_json(const Json& value) {
  if (value.kind == Kind::literal) return value.text;
  if (value.kind == Kind::string) return json_string(value.text);
  const bool is_object = value.kind == Kind::object;
  std::string text;
  for (const Json& item : value.items) {
    if (!text.empty()) text += ',';
    if (is_object) text += json_string(item.key) + ':';
    text += to_json(item);
  }
  return is_object ? '{' + text + '}' : '[' + text + ']';
}

std::string json_string(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("{:?} cannot be stored, because it is not UTF-8", text);
  }
}

std::string json_object(const std::map<std::string, std::string>& members,
                        std::string_view indent) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += std::format("{}{}{}:{}", text.empty() ? "" : ",", indent, json_string(key), value);
  }
  return '{' + text + '}';
}

}  // namespace nibblas
