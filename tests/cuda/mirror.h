// Runs an operator on the device and on the CPU, from the same bytes.
#pragma once

#include <vector>

#include "cuda/product.h"
#include "support/harness.h"
#include "support/random.h"

namespace nibblas::test {

inline constexpr DType kFloatTypes[] = {DType::float32, DType::bfloat16, DType::float16};

/// Gives copies of views in device memory, as misaligned as the originals, with no bytes to spare.
class Mirror {
 public:
  TensorView operator()(const TensorView& view) { return moved(view); }
  MutableTensorView operator()(const MutableTensorView& view) { return moved(view); }
  BlockView operator()(const BlockView& view) { return moved(view); }
  MutableBlockView operator()(const MutableBlockView& view) { return moved(view); }
  Operand operand(const Operand& view);
  MatmulOptions options(MatmulOptions options);

  /// Compares every byte, gaps and inputs included.
  testing::AssertionResult matches_host() const;
  /// Overwrites the originals.
  void fetch() const;

 private:
  struct Region {
    uint8_t* host;
    uint8_t* device;
    int64_t bytes;
    cuda::Buffer buffer;
  };

  template <class Void>
  BasicTensorView<Void> moved(BasicTensorView<Void> view);
  template <class Void>
  BasicBlockView<Void> moved(BasicBlockView<Void> view);
  void* moved(const void* data, intptr_t begin, intptr_t end);

  std::vector<Region> regions_;
};

Tensor random_bytes(Dice& dice, DType dtype, const Dims& shape);
/// Any codes and scales, and positive global scales.
BlockTensor random_blocks(Dice& dice, const BlockSpec& spec);
/// From -4 to 4.
Tensor random_floats(Dice& dice, DType dtype, const Dims& shape);

/// A matrix [rows, K] of any kind, in either orientation, which owns its memory.
struct Drawn {
  static Drawn blocks(Format format, int64_t rows, int64_t depth, SampleData data, uint64_t seed,
                      bool k_inner = true, ScaleLayout layout = ScaleLayout::plain);
  static Drawn dense(DType dtype, int64_t rows, int64_t depth, SampleData data, uint64_t seed,
                     bool k_inner = true);

  Operand as_a() const { return oriented(!k_inner); }
  Operand as_b() const { return oriented(k_inner); }
  Operand oriented(bool transposed) const;

  // These take the plain layout, with K inner.
  uint8_t& scale(int64_t row, int64_t block) const;
  void fill_block(int64_t row, int64_t block, uint8_t byte) const;

  std::optional<BlockTensor> block_tensor;
  std::optional<Tensor> tensor;
  bool k_inner;
};

/// So that small products have several panels.
inline constexpr cuda::PanelLimits kSmallPanels{.rows = 32, .columns = 48};

testing::AssertionResult same_product(const Operand& a, const Operand& b,
                                      const MatmulOptions& options = {},
                                      DType dtype = DType::float32,
                                      const cuda::PanelLimits& limits = kSmallPanels);

}  // namespace nibblas::test
