#include "values.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

template <class T>
bool read_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

template <class List, class Parse>
List parse_list(std::string_view text, std::string_view separators, Parse parse) {
  List values;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    values.push_back(parse(trimmed(text.substr(start, end - start))));
    start = end + 1;
  }
  return values;
}

}  // namespace

int64_t parse_size(std::string_view text) {
  int64_t value = 0;
  if (!read_whole(text, value) || value < 0) {
    throw ValueError(std::format("'{}' is not a whole number from 0 to 2^63 - 1", text));
  }
  return value;
}

int parse_integer(std::string_view text) {
  int value = 0;
  if (!read_whole(text, value)) throw ValueError(std::format("'{}' is not an integer", text));
  return value;
}

double parse_number(std::string_view text) {
  double value = 0;
  if (!read_whole(text, value)) throw ValueError(std::format("'{}' is not a number", text));
  return value;
}

DType parse_float_dtype(std::string_view text) {
  const DType dtype = parse_dtype(text);
  if (dtype != DType::float32 && dtype != DType::bfloat16 && dtype != DType::float16) {
    throw TypeError(std::format("choose from fp32, bf16 and fp16, not {}", text));
  }
  return dtype;
}

std::optional<float> read_float(std::string_view text) {
  float value = 0;
  return read_whole(text, value) ? std::optional(value) : std::nullopt;
}

Dims parse_shape(std::string_view text) { return parse_list<Dims>(text, "x,", parse_size); }
Dims parse_axes(std::string_view text) { return parse_list<Dims>(text, ",", parse_integer); }

std::vector<int64_t> parse_counts(std::string_view text) {
  if (text.ends_with(',')) text.remove_suffix(1);
  if (text.empty()) return {};
  return parse_list<std::vector<int64_t>>(text, ",", parse_size);
}

}  // namespace nibblas::cli
