// Operands of products, and the sums that they should give.
#pragma once

#include <cmath>
#include <optional>

#include "aclnn/support.h"

namespace nibblas::test {

inline constexpr aclDataType kFp4 = ACL_FLOAT4_E2M1;
inline constexpr aclDataType kFp8 = ACL_FLOAT8_E4M3FN;

/// Codes and their paired scales, or dense values alone.
struct Operand {
  Data codes;
  std::optional<Data> scales = {};
  bool k_last = true;

  static Operand mx(aclDataType dtype, const Shape& shape, bool k_last = true) {
    Shape pairs = shape;
    int64_t& k = pairs[shape.size() - (k_last ? 1 : 2)];
    k = (k + 63) / 64;
    pairs.push_back(2);
    return {Data::random(dtype, shape), Data::random(ACL_FLOAT8_E8M0, pairs), k_last};
  }

  Operand transposed() const {
    const int axis = static_cast<int>(codes.shape.size()) - 2;
    return {codes.swapped(axis), scales->swapped(axis), !k_last};
  }
  Operand padded(int64_t scale_step) const {
    return {codes.padded(), scales->padded(scale_step), k_last};
  }
  int64_t depth() const { return codes.shape[codes.shape.size() - (k_last ? 1 : 2)]; }

  /// `index` has the batch, and two places to spare.
  double value(Shape index, int64_t line, int64_t k) const {
    int64_t& along_k = index[index.size() - (k_last ? 1 : 2)];
    index[index.size() - (k_last ? 2 : 1)] = line;
    along_k = k;
    const double code = codes.value(index);
    if (!scales) return code;
    const bool paired = scales->shape.size() > codes.shape.size();
    along_k = k / (paired ? 64 : 32);
    if (paired) index.push_back(k / 32 % 2);
    return code * scales->value(index);
  }
};

/// The sums are exact in float32, so only a 16-bit output rounds.
inline bool is_sum(const Data& out, const Shape& at, const Operand& a, const Operand& b,
                   double bias) {
  double sum = bias;
  for (int64_t k = 0; k < a.depth(); ++k)
    sum += a.value(at, at[at.size() - 2], k) * b.value(at, at.back(), k);
  const double unit = out.dtype == ACL_FLOAT ? 0 : out.dtype == ACL_BF16 ? 0x1p-8 : 0x1p-11;
  return std::abs(out.value(at) - sum) <= unit * std::abs(sum);
}

inline bool is_product(const Data& out, const Operand& a, const Operand& b,
                       const std::optional<Data>& bias = {}) {
  bool all = true;
  for_each_index(out.shape, [&](const Shape& at) {
    all &= is_sum(out, at, a, b, bias ? bias->value(at) : 0);
  });
  return all;
}

inline aclTensor* or_null(const std::optional<Data>& data) {
  return data ? static_cast<aclTensor*>(*data) : nullptr;
}

}  // namespace nibblas::test
