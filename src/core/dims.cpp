#include "nibblas/dims.h"

#include <utility>

#include "core/check.h"

namespace nibblas {

Dims::Dims(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

Dims Dims::filled(int size, int64_t value) {
  Dims result;
  for (int i = 0; i < size; ++i) result.push_back(value);
  return result;
}

void Dims::push_back(int64_t value) {
  if (size_ == kMaxRank) fail("a tensor can have at most {} axes", kMaxRank);
  values_[size_++] = value;
}

Dims Dims::without(int axis) const {
  Dims result;
  for (int i = 0; i < size_; ++i) {
    if (i != axis) result.push_back(values_[i]);
  }
  return result;
}

Dims Dims::transposed() const {
  if (size_ < 2) fail("transposing needs two axes, and this tensor has {}", size_);
  Dims result = *this;
  std::swap(result[size_ - 2], result[size_ - 1]);
  return result;
}

int64_t element_count(const Dims& shape) {
  // The limit leaves room to pad any axis and to multiply by any element size.
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", to_string(shape));
    is_empty |= extent == 0;
    if (extent > 0 && (__builtin_mul_overflow(count, extent, &count) || count > kLimit)) {
      fail("shape {} is too large: the limit is 2^56 elements", to_string(shape));
    }
  }
  return is_empty ? 0 : count;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const int64_t value : dims) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

}  // namespace nibblas
