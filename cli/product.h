// The flags that describe a matmul, which several commands share.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "command.h"
#include "nibblas/matmul.h"
#include "nibblas/sample.h"
#include "nibblas/stored.h"

namespace nibblas::cli {

/// A block format, or the type of dense values.
using OperandType = std::variant<Format, DType>;
using nibblas::name;

OperandType parse_operand_type(std::string_view text);
std::string_view name(const OperandType& type);

/// One operand as it is stored.
struct StoredOperand {
  TensorSpec spec;
  bool transposed;  ///< A is stored [K, M], or B [N, K].

  /// The stored tensor as matmul takes it.
  Operand oriented(const StoredTensor& stored) const;
};

class ProductFlags {
 public:
  /// For commands that make their own data. Raw files get no defaults: too many readings fit.
  void default_to(Format format, ScaleLayout layout);
  void declare(Flags& flags);

  /// For commands that read files, which may say what the flags do not. Call it before declare().
  void make_sizes_optional() { m = n = k = kUnknown; }
  /// Takes what a file says of operand 'a' or 'b'. A flag that contradicts it is an error.
  void adopt(char letter, const TensorSpec& spec, const std::string& file);
  void adopt_shape(char letter, const Dims& shape, const std::string& file);
  bool knows_shape(char letter) const {
    return k != kUnknown && (letter == 'a' ? m : n) != kUnknown;
  }
  /// Unset if no flag gives it.
  std::optional<OperandType> given_type(char letter) const;
  OperandType type(char letter) const;
  /// The axes before an operand's last two. A file that has a shape overrides them.
  void set_batch(char letter, const Dims& batch) { side(letter).batch = batch; }

  StoredOperand operand(char letter) const;
  StoredOperand a() const { return operand('a'); }
  StoredOperand b() const { return operand('b'); }

  /// Random data for one operand, which must be a matrix.
  StoredTensor draw(char letter, SampleData data, uint64_t seed, const Context& context) const;

  /// How each operand is stored, and the output, on a line each. Its shape is [M, N] by default.
  std::string describe(const std::optional<Dims>& out_shape = {}) const;

  // A value set before declare() is its flag's default. Sizes left at 0 are required.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType out_dtype = DType::float32;

 private:
  static constexpr int64_t kUnknown = -1;

  struct Side {
    std::optional<OperandType> type;
    std::optional<ScaleLayout> layout;
    std::optional<ScaleOrder> scale_order;
    std::optional<GlobalScope> global_scope;
    bool transposed = false;
    Dims batch;
  };

  Side& side(char letter) { return letter == 'a' ? a_ : b_; }
  const Side& side(char letter) const { return letter == 'a' ? a_ : b_; }
  bool is_k_inner(char letter) const { return side(letter).transposed == (letter == 'b'); }
  void declare_side(Flags& flags, char letter);

  std::optional<OperandType> type_;
  std::optional<ScaleLayout> layout_;
  Side a_;
  Side b_;
};

/// For example "312.5 ms, 3518 GOP/s". `products` counts the matrices of a batch.
std::string describe_speed(const ProductFlags& product, double seconds, int64_t products = 1);

double operation_count(const ProductFlags& product);

}  // namespace nibblas::cli
