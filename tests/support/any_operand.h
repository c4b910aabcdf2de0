// Operands of every kind, with their values from the references.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/harness.h"
#include "support/random.h"

namespace nibblas::test {

struct Kind {
  std::optional<Format> format = {};
  DType dtype = DType::float32;  ///< If it has no format.

  std::string label() const { return std::string(format ? name(*format) : name(dtype)); }
};

inline const Kind kFp32{{}, DType::float32};
inline const Kind kBf16{{}, DType::bfloat16};
inline const Kind kFp16{{}, DType::float16};

std::vector<Kind> all_kinds();

/// `rows` vectors of `depth` elements. They start as zeros, under scales of 1.
class Values {
 public:
  Values(const Kind& kind, int64_t rows, int64_t depth);

  /// Any finite elements, with magnitudes or scales over about 2^-spread to 2^spread.
  static Values random(Dice& dice, const Kind& kind, int64_t rows, int64_t depth, int spread = 3);

  /// A code, or a dense value's bits.
  uint32_t& bits(int64_t row, int64_t k) { return bits_[row * depth + k]; }
  uint32_t& scale(int64_t row, int64_t block) { return scales_[row * blocks + block]; }
  /// The value must be one of the type's, before any scale.
  void set(int64_t row, int64_t k, double value);
  void fill(double value);

  /// With its block's scale, and without the global one.
  double value(int64_t row, int64_t k) const;
  Values slice(int64_t first_row, int64_t count) const;

  Kind kind;
  int64_t rows;
  int64_t depth;
  int64_t blocks;
  std::vector<float> globals;  ///< For each row.

 private:
  friend class Laid;
  std::vector<uint32_t> bits_;
  std::vector<uint32_t> scales_;
};

/// Values in memory whose unused bits are set, and which ends at a page that faults.
class Laid {
 public:
  explicit Laid(const Values& values, bool k_inner = true, ScaleLayout layout = ScaleLayout::plain);

  Operand as_a() const { return oriented(!k_inner_); }
  Operand as_b() const { return oriented(k_inner_); }

 private:
  Operand oriented(bool transposed) const;

  bool k_inner_;
  std::shared_ptr<uint8_t> elements_;
  std::shared_ptr<uint8_t> scales_;
  std::vector<float> globals_;
  std::optional<BlockView> blocks_;
  TensorView dense_;
};

/// Each sum rounded once to float32, then multiplied by the global scales.
std::vector<float> exact_product(const Values& a, const Values& b);

/// Rule 2 of docs/numerics.md, element by element.
testing::AssertionResult within_bound(const Tensor& actual, const Values& a, const Values& b);

std::vector<float> floats_of(const Tensor& tensor);

}  // namespace nibblas::test
