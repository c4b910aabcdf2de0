#pragma once

#include <cstdint>
#include <string_view>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"
#include "nibblas/matmul.h"

namespace nibblas {

/// Kinds of random test data. The scales of nvfp4 and hif4 follow those given here as far as their
/// range allows, and dense operands hold the values that mxfp4 would for the first three kinds.
enum class SampleData : uint8_t {
  sample,     ///< -1, 0 and 1 under scale bytes 127..129, as in Ascend's MXFP4 sample.
  full,       ///< Every finite code, under scale bytes 127..129.
  wide,       ///< Every finite code, under scale bytes 67..187.
  gaussian,   ///< Quantized N(0, 1).
  student_t,  ///< Quantized Student-t with 4 degrees of freedom.
  outliers,   ///< student_t, with 1% of the left operand's channels 20 to 100 times larger.
};

std::string_view name(SampleData data);
SampleData parse_sample_data(std::string_view text);

/// A matmul's operands as they are stored: a is [M, K] or [K, M], and b is [K, N] or [N, K].
struct SampleOperands {
  BlockTensor a;
  BlockTensor b;
};

/// Draws two matrices. Their values depend on the seed, not on orientation, layout or threads.
SampleOperands draw_operands(const BlockSpec& a, const BlockSpec& b, SampleData data, uint64_t seed,
                             const Context& context = {});

enum class Role : uint8_t { a, b };

/// One of those two matrices.
BlockTensor draw_operand(const BlockSpec& spec, Role role, SampleData data, uint64_t seed,
                         const Context& context = {});

/// The same in float32, bfloat16 or float16. `k_axis` is the axis of `shape` that is summed over.
Tensor draw_operand(DType dtype, const Dims& shape, int k_axis, Role role, SampleData data,
                    uint64_t seed, const Context& context = {});

/// True if every partial sum of the product of these matrices fits float32, in any order, so
/// that any device that accumulates in float32 must give matmul's bits. False means not proven.
/// A dense `a` is [M, K] and a dense `b` is [K, N]. Neither may be prepacked.
bool sums_are_exact_in_float32(const Operand& a, const Operand& b, const Context& context = {});

}  // namespace nibblas
