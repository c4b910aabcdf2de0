// An exact reference, on MPFR, that shares no code or table with the library.
#pragma once

#include <cstdint>
#include <vector>

namespace reference {

enum class Element { e2m1, e1m2 };

/// `rows` vectors of `depth` codes, one per byte, with one scale byte for each 32.
struct Matrix {
  Matrix(Element element, int64_t rows, int64_t depth)
      : element(element),
        rows(rows),
        depth(depth),
        blocks((depth + 31) / 32),
        codes(rows * depth),
        scales(rows * blocks, 127) {}

  uint8_t& code(int64_t row, int64_t k) { return codes[row * depth + k]; }
  uint8_t code(int64_t row, int64_t k) const { return codes[row * depth + k]; }
  uint8_t& scale(int64_t row, int64_t block) { return scales[row * blocks + block]; }
  uint8_t scale(int64_t row, int64_t block) const { return scales[row * blocks + block]; }

  Element element;
  int64_t rows;
  int64_t depth;
  int64_t blocks;
  std::vector<uint8_t> codes;
  std::vector<uint8_t> scales;
};

double value(Element element, uint8_t code);

/// The dot product of one row of each, rounded once to float32.
float dot(const Matrix& a, int64_t a_row, const Matrix& b, int64_t b_row);

/// The exact dot product of values whose products float64 holds, rounded once to float32.
float dot(const double* a, const double* b, int64_t length);

/// Every row of `a` times every row of `b`.
std::vector<float> product(const Matrix& a, const Matrix& b);

/// The bits of the nearest value in a binary format, ties to even. NaN is the positive quiet one.
uint32_t float32_bits(float x);
uint32_t bfloat16_bits(float x);
uint32_t float16_bits(float x);

}  // namespace reference
