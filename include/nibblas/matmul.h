#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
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

  bool is_dense() const;
  /// Throws TypeError if it is dense.
  Format format() const;
  /// The type of its codes, or of its dense values.
  DType dtype() const;
  /// [..., K, N]
  Dims shape() const;
  /// The memory that it holds: at most 1.1 times the size of what was packed.
  int64_t bytes() const;
  /// One index of the first batch axis, in the same memory.
  Prepacked operator[](int64_t index) const;
  /// Columns [begin, end), in the same memory. `begin` is a multiple of 16.
  Prepacked columns(int64_t begin, int64_t end) const;
  const Storage& storage() const { return *storage_; }

 private:
  std::shared_ptr<const Storage> storage_;
};

/// Block-scaled along K in any format; dense float32, bfloat16 or float16; or prepacked.
using Operand = std::variant<BlockView, Prepacked, TensorView>;

Dims shape_of(const Operand& operand);

/// Copies `b`, [..., K, N], for repeated use as matmul's right operand.
Prepacked pack(const Operand& b, const Context& context = {});

enum class Accumulate : uint8_t {
  fast,   ///< In float32, within a bound. MXFP4 x MXFP4 is exact all the same.
  exact,  ///< The exact sum, rounded once to float32.
};

enum class Activation : uint8_t {
  none,
  /// gpt-oss's clamped SwiGLU. Each even column gates the next, so the output has N / 2 columns.
  swiglu_oai,
};

std::string_view name(Accumulate accumulate);
std::string_view name(Activation activation);
Accumulate parse_accumulate(std::string_view text);
Activation parse_activation(std::string_view text);

/// Each sum becomes activation(sum x global scales + bias) + residual, in float32. The tensors here
/// are float32, bfloat16 or float16.
struct MatmulOptions {
  /// [N], or [..., 1, N] with batch axes that broadcast. For groups, [N] or [E, N].
  std::optional<TensorView> bias = {};
  /// Unset means the one that tune() found for this kind of call, or else the default.
  std::optional<Tiling> tiling = {};
  /// It broadcasts to the output's shape, and may be the output itself.
  std::optional<TensorView> residual = {};
  Activation activation = Activation::none;
  Accumulate accumulate = Accumulate::fast;
};

/// out [..., M, N] = a [..., M, K] x b [..., K, N]. Batch axes broadcast and vectors lose their
/// axis, as in NumPy. `out` is float32, bfloat16 or float16. See docs/numerics.md.
void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options = {}, const Context& context = {});

/// The shape that `out` must have. Throws ValueError if the operands do not fit together.
Dims matmul_shape(const Dims& a, const Dims& b, Activation activation = Activation::none);

/// How many consecutive rows go to each of E groups. A group may be empty.
struct Groups {
  enum class Kind : uint8_t { sizes, ends };
  std::span<const int64_t> values;
  Kind kind = Kind::sizes;  ///< `ends` are running totals.
};

/// out [M, N]: the rows of a [M, K] in group e, times matrix e of b [E, K, N]. The groups must add
/// up to M.
void grouped_matmul(const Operand& a, const Operand& b, const Groups& groups,
                    const MutableTensorView& out, const MatmulOptions& options = {},
                    const Context& context = {});

/// How a product of two matrices would run.
struct MatmulMethod {
  /// The arithmetic of its kernel: "int8_exact", "int8", "bfloat16", "float32" or "float64".
  std::string_view compute;
  Tiling tiling;
};

MatmulMethod explain_matmul(const Operand& a, const Operand& b, const MatmulOptions& options = {},
                            const Context& context = {});

/// The tiling of an MXFP4 x MXFP4 product.
Tiling default_tiling(int64_t m, int64_t n, int64_t k, const Context& context = {});

/// Measures the integer operations per second of matmul's dot-product instructions alone, on the
/// context's threads. It takes about a fifth of a second.
double measure_int8_peak(const Context& context = {});

}  // namespace nibblas
