// The flags that describe a matmul, which several commands share.
#pragma once

#include <optional>
#include <string>

#include "command.h"
#include "nibblas/block_tensor.h"

namespace nibblas::cli {

/// One operand as it is stored.
struct StoredOperand {
  BlockSpec spec;
  bool transposed;  ///< A is stored [K, M], or B [N, K].

  /// The stored matrix as matmul takes it.
  BlockView oriented(const BlockView& stored) const {
    return transposed ? stored.transposed() : stored;
  }
};

class ProductFlags {
 public:
  /// For commands that make their own data. Raw files get no defaults: too many readings fit.
  void default_to(Format format, ScaleLayout layout);
  void declare(Flags& flags);

  /// For commands that read files, which may say what the flags do not. Call it before declare().
  void make_sizes_optional() { m = n = k = kUnknown; }
  /// Takes what a file says of operand 'a' or 'b'. A flag that contradicts it is an error.
  void adopt(char letter, const BlockSpec& spec, const std::string& file);
  void adopt_shape(char letter, const Dims& shape, const std::string& file);
  bool knows_shape(char letter) const {
    return k != kUnknown && (letter == 'a' ? m : n) != kUnknown;
  }
  Format format(char letter) const;

  StoredOperand operand(char letter) const;
  StoredOperand a() const { return operand('a'); }
  StoredOperand b() const { return operand('b'); }

  /// How each operand is stored, on a line each.
  std::string describe() const;

  // A value set before declare() is its flag's default. Sizes left at 0 are required.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType out_dtype = DType::float32;

 private:
  static constexpr int64_t kUnknown = -1;

  struct Side {
    std::optional<Format> format;
    std::optional<ScaleLayout> layout;
    std::optional<ScaleOrder> scale_order;
    bool transposed = false;
  };

  const Side& side(char letter) const { return letter == 'a' ? a_ : b_; }
  bool is_k_inner(char letter) const { return side(letter).transposed == (letter == 'b'); }

  std::optional<Format> format_;
  std::optional<ScaleLayout> layout_;
  Side a_;
  Side b_;
};

/// For example "312.5 ms, 3518 GOP/s".
std::string describe_speed(const ProductFlags& product, double seconds);

double operation_count(const ProductFlags& product);

}  // namespace nibblas::cli
