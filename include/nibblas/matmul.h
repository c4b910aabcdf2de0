#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "nibblas/tensor.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// A right operand that pack() has copied into the kernels' order. It is immutable, and its
/// copies share their memory.
class Prepacked {
 public:
  struct Storage;
  explicit Prepacked(std::shared_ptr<const Storage> storage) : storage_(std::move(storage)) {}

  Format format() const;
  /// [K, N]
  Dims shape() const;
  /// The memory that it holds: at most 1.1 times the size of the codes and scales.
  int64_t bytes() const;
  const Storage& storage() const { return *storage_; }

 private:
  std::shared_ptr<const Storage> storage_;
};

/// Copies `b`, [K, N] and blocked along K, for repeated use as matmul's right operand.
Prepacked pack(const BlockView& b, const Context& context = {});

using Operand = std::variant<BlockView, Prepacked>;

struct MatmulOptions {
  /// [N], in float32, bfloat16 or float16. It is added in float32.
  std::optional<TensorView> bias = {};
  /// Unset means default_tiling().
  std::optional<Tiling> tiling = {};
};

/// out [M, N] = a [M, K] x b [K, N] + bias, with both operands blocked along K. Each sum is exact
/// and rounded once to float32 (docs/numerics.md). `out` is float32, bfloat16 or float16.
void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options = {}, const Context& context = {});

Tiling default_tiling(int64_t m, int64_t n, int64_t k, const Context& context = {});

/// Measures the integer operations per second of matmul's dot-product instructions alone, on the
/// context's threads. It takes about a fifth of a second.
double measure_int8_peak(const Context& context = {});

}  // namespace nibblas
