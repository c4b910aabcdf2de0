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

  StoredOperand a() const;
  StoredOperand b() const;

  /// How each operand is stored, on a line each.
  std::string describe() const;

  // A value set before declare() is its flag's default. Sizes left at 0 are required.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType out_dtype = DType::float32;

 private:
  struct Side {
    std::optional<Format> format;
    ScaleOrder scale_order = ScaleOrder::follow;
    bool transposed = false;
  };

  StoredOperand stored(const Side& side, int64_t rows, bool k_inner, char letter) const;

  std::optional<Format> format_;
  std::optional<ScaleLayout> layout_;
  Side a_;
  Side b_;
};

/// For example "312.5 ms, 3518 GOP/s".
std::string describe_speed(const ProductFlags& product, double seconds);

double operation_count(const ProductFlags& product);

}  // namespace nibblas::cli
