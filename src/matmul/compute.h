// The compute types: which arithmetic a pair of operands is multiplied in.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/matrix.h"
#include "matmul/survey.h"
#include "nibblas/matmul.h"

namespace nibblas {

enum class Compute : uint8_t { int8_exact, int8, bfloat16, float32, float64 };

struct ComputeType {
  std::string_view name;
  int element_bytes;  ///< Once expanded, roughly.
  int thin_depth;     ///< The longest K panel of a thin tile.
  int speed;          ///< Multiply-adds in a nanosecond of one core, roughly.
};

const ComputeType& describe(Compute compute);

/// It depends on the instruction set and the pair of types, and never on a size.
Compute choose_compute(Isa isa, const Matrix& a, const Matrix& b, Accumulate accumulate);

/// What must be known about the operands. Where extremes are sought, they are redone in float64.
Survey survey_for(Compute compute, const Matrix& a, const Matrix& b);

/// How many products a floating-point sum takes from zero before it adds them to its total. Like
/// the compute type, it never depends on a size.
int run_length(Isa isa, Compute compute, const Matrix& a, const Matrix& b);

/// Whether packing leaves the operand as the kernel reads it.
bool is_expanded(const Matrix& matrix, Compute compute);

/// Whether `rows` rows multiply B's codes directly (bounded/direct.h).
bool is_direct(Isa isa, Compute compute, const Matrix& b, int64_t rows);

}  // namespace nibblas
