#include "raw.h"

#include <format>
#include <optional>
#include <utility>

#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

/// The largest shape of this size among those that differ from `shape` in one axis.
std::optional<Dims> resize_to_fit(Dims shape, int axis, int64_t size, DType dtype) {
  const auto bytes_at = [&](int64_t extent) {
    shape[axis] = extent;
    return contiguous_bytes(dtype, shape);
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

std::string shapes_that_fit(const Dims& shape, int64_t size, DType dtype) {
  if (size == 0) return "";
  if (shape.size() >= 2 && contiguous_bytes(dtype, shape.transposed()) == size) {
    return "; that is the size for the transposed shape, " + to_string(shape.transposed());
  }
  std::string text;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (const auto other = resize_to_fit(shape, axis, size, dtype)) {
      text += (text.empty() ? "; that is the size for shape " : " or ") + to_string(*other);
    }
  }
  return text;
}

}  // namespace

MappedFile map_raw(const std::string& path, const DenseSpec& spec, const std::string& what) {
  const int64_t expected = spec.bytes();
  MappedFile file(path);
  if (file.size() != expected) {
    throw ValueError(std::format("{} has {} bytes, but {} of shape {} takes {}{}", path,
                                 file.size(), what, to_string(spec.shape), expected,
                                 shapes_that_fit(spec.shape, file.size(), spec.dtype)));
  }
  return file;
}

MappedFile map_raw_scales(const std::string& path, const BlockSpec& spec, const std::string& what) {
  MappedFile file(path);
  if (file.size() == spec.scale_bytes()) return file;
  std::string hint;
  for (const ScaleLayout layout : {ScaleLayout::plain, ScaleLayout::ascend}) {
    BlockSpec other = spec;
    other.layout = layout;
    if (other.scale_bytes() == file.size()) {
      hint = std::format("; that is the size for --layout {}, of shape {}", name(layout),
                         to_string(other.scale_shape()));
    }
  }
  throw ValueError(std::format("{} has {} bytes, but {} scales of shape {} for {} take {}{}", path,
                               file.size(), name(spec.layout), to_string(spec.scale_shape()), what,
                               spec.scale_bytes(), hint));
}

}  // namespace nibblas::cli
