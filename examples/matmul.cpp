// y = x W^T, straight from MXFP4 bytes as a checkpoint stores them.

#include <nibblas/nibblas.h>

#include <cstdio>
#include <print>
#include <vector>

int main() {
  using namespace nibblas;
  const BlockSpec x_spec{.format = Format::mxfp4, .shape = {2, 64}};
  const BlockSpec w_spec{.format = Format::mxfp4, .shape = {3, 64}};

  // Code 2 is 1.0 and code 7 is 6.0. Scale byte 127 is 1 and 126 is 1/2.
  const std::vector<uint8_t> x_codes(x_spec.code_bytes(), 0x22);
  const std::vector<uint8_t> x_scales(x_spec.scale_bytes(), 127);
  const std::vector<uint8_t> w_codes(w_spec.code_bytes(), 0x77);
  const std::vector<uint8_t> w_scales(w_spec.scale_bytes(), 126);
  const BlockView x(x_spec, x_codes.data(), x_scales.data());
  const BlockView w(w_spec, w_codes.data(), w_scales.data());

  const Prepacked weights = pack(w.transposed());  // optional: it pays when w is used again
  float y[2][3];
  matmul(x, weights, {y, DType::float32, {2, 3}});
  for (const auto& row : y) std::printf("%g %g %g\n", row[0], row[1], row[2]);
}
