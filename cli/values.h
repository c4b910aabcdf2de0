// The values of flags. Each parser throws an Error that quotes the text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/dims.h"
#include "nibblas/dtype.h"

namespace nibblas::cli {

inline std::string as_typed(const std::string& text) { return text; }

/// A whole number from 0 up, in decimal.
int64_t parse_size(std::string_view text);
int parse_integer(std::string_view text);
double parse_number(std::string_view text);
/// float32, bfloat16 or float16.
DType parse_float_dtype(std::string_view text);
/// Unset if the text is no number.
std::optional<float> read_float(std::string_view text);
/// Sizes separated by 'x' or ','.
Dims parse_shape(std::string_view text);
/// Integers separated by ','.
Dims parse_axes(std::string_view text);
/// Any number of sizes, separated by ','.
std::vector<int64_t> parse_counts(std::string_view text);

}  // namespace nibblas::cli
