#include "files.h"

#include <fmt/core.h>

#include <filesystem>
#include <optional>
#include <utility>

#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

using BytesFor = std::function<int64_t(const Dims&)>;

/// The largest shape of this size among those that differ from `shape` in one axis.
std::optional<Dims> resize_to_fit(Dims shape, int axis, int64_t size, const BytesFor& bytes_for) {
  const auto bytes_at = [&](int64_t extent) {
    shape[axis] = extent;
    return bytes_for(shape);
  };
  if (bytes_at(1) == 0) return {};
  int64_t fits = 0;
  int64_t too_large = 1;
  while (bytes_at(too_large) <= size) fits = std::exchange(too_large, 2 * too_large);
  while (too_large - fits > 1) {
    const int64_t middle = (fits + too_large) / 2;
    (bytes_at(middle) <= size ? fits : too_large) = middle;
  }
  return bytes_at(fits) == size ? std::optional(shape) : std::nullopt;
}

std::string shapes_that_fit(const Dims& shape, int64_t size, const BytesFor& bytes_for) {
  if (size == 0) return "";
  if (shape.size() >= 2 && bytes_for(shape.transposed()) == size) {
    return "; that is the size for the transposed shape, " + to_string(shape.transposed());
  }
  std::string text;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (const auto other = resize_to_fit(shape, axis, size, bytes_for)) {
      text += (text.empty() ? "; that is the size for shape " : " or ") + to_string(*other);
    }
  }
  return text;
}

/// Refuses scales of the wrong size, with a hint if another layout has that size.
MappedFile map_scales(const std::string& path, const BlockSpec& spec, const std::string& what) {
  MappedFile file(path);
  if (file.size() == spec.scale_bytes()) return file;
  std::string hint;
  for (const ScaleLayout layout : {ScaleLayout::plain, ScaleLayout::ascend}) {
    BlockSpec other = spec;
    other.layout = layout;
    if (other.scale_bytes() == file.size()) {
      hint = fmt::format("; that is the size for --layout {}, of shape {}", name(layout),
                         to_string(other.scale_shape()));
    }
  }
  throw ValueError(fmt::format("{} has {} bytes, but {} scales of shape {} for {} take {}{}", path,
                               file.size(), name(spec.layout), to_string(spec.scale_shape()), what,
                               spec.scale_bytes(), hint));
}

}  // namespace

MappedFile map_raw(const std::string& path, const std::string& what, const Dims& shape,
                   const BytesFor& bytes_for) {
  const int64_t expected = bytes_for(shape);
  MappedFile file(path);
  if (file.size() != expected) {
    throw ValueError(fmt::format("{} has {} bytes, but {} of shape {} takes {}{}", path,
                                 file.size(), what, to_string(shape), expected,
                                 shapes_that_fit(shape, file.size(), bytes_for)));
  }
  return file;
}

RawBlockFiles::RawBlockFiles(const std::string& codes, const std::string& scales,
                             const BlockSpec& spec, const std::string& what)
    : spec_(spec),
      codes_(map_raw(
          codes, fmt::format("{} in {}", what, name(spec.format)), spec.shape,
          [&](const Dims& shape) { return contiguous_bytes(element_dtype(spec.format), shape); })),
      scales_(map_scales(scales, spec, what)) {}

void check_not_an_input(const std::string& output, std::span<const std::string> inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, input, missing)) {
      throw ValueError(fmt::format("the output {} would replace the input {}", output, input));
    }
  }
}

}  // namespace nibblas::cli
