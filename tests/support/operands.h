// Reference matrices, laid out as matmul's operands by the index formulas of docs/formats.md.
#pragma once

#include <set>
#include <span>

#include "support/harness.h"
#include "support/random.h"
#include "support/reference.h"

namespace nibblas::test {

using reference::Element;
using reference::Matrix;

// Codes of E2M1.
inline constexpr uint8_t kHalf = 1;
inline constexpr uint8_t kOne = 2;
inline constexpr uint8_t kSix = 7;
inline constexpr uint8_t kMinus = 8;

class Random : public Dice {
 public:
  using Dice::Dice;

  /// Any codes, under scale bytes from `low` to `high`.
  Matrix matrix(Element element, int64_t rows, int64_t depth, int low, int high);
};

Matrix constant_matrix(Element element, int64_t rows, int64_t depth, uint8_t code,
                       uint8_t scale = 127);

struct Storage {
  bool k_inner = true;
  ScaleLayout layout = ScaleLayout::plain;
  bool scales_k_inner = k_inner;
  int padding = 0;  ///< Bytes after each line of codes and of scales.
};

/// Every bit that the layout leaves unused is set, and each array ends at a page that faults.
class Stored {
 public:
  explicit Stored(const Matrix& matrix, const Storage& storage = {});

  BlockView as_a() const { return view_.axis == 1 ? view_ : view_.transposed(); }
  BlockView as_b() const { return as_a().transposed(); }

 private:
  std::shared_ptr<uint8_t> codes_;
  std::shared_ptr<uint8_t> scales_;
  BlockView view_;
};

/// Compares bits, after rounding `expected` to the tensor's type.
testing::AssertionResult same_bits(const TensorView& actual, std::span<const float> expected);

/// A float32 product, whose output starts as NaNs.
Tensor multiply(const Operand& a, const Operand& b, const Context& context,
                const MatmulOptions& options = {});
Tensor multiply(const Matrix& a, const Matrix& b, const Context& context,
                const MatmulOptions& options = {});

testing::AssertionResult matches_reference(const Matrix& a, const Matrix& b, const Context& context,
                                           const MatmulOptions& options = {});

/// The tiers that a product's spans name.
std::set<std::string> tiers_used(const Matrix& a, const Matrix& b, Context context,
                                 const MatmulOptions& options = {});

}  // namespace nibblas::test
